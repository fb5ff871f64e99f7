"""Where, and in what precision, a model runs."""

import ctypes
import os
import sys
from dataclasses import dataclass
from functools import cache
from typing import Literal, get_args

from semsearch.errors import SemsearchError

Device = Literal["auto", "cpu", "cuda", "mps"]
Precision = Literal["auto", "int8", "fp16", "fp32"]
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True, slots=True)
class Hardware:
    """The user's choice of device and precision, checked against the machine."""

    device: Device = "auto"
    precision: Precision = "auto"

    def __post_init__(self) -> None:
        for value, choices in ((self.device, get_args(Device)), (self.precision, get_args(Precision))):
            if value not in choices:
                raise SemsearchError(f"{value!r} is not one of {', '.join(choices)}.")
        if self.device in ("cuda", "mps") and not has_device(self.device):
            raise SemsearchError(f"torch finds no {self.device} device on this machine. Use --device cpu.")
        if self.precision == "int8" and self.device in ("cuda", "mps"):
            raise SemsearchError("int8 runs on the CPU only. Use --device cpu, or --precision fp16.")
        if self.precision == "fp16" and self.device_for(bulk=True) == "cpu":
            raise SemsearchError("fp16 needs a GPU. On the CPU, use --precision int8 or fp32.")

    def device_for(self, bulk: bool) -> Device:
        """Left to itself, a small job stays on the CPU: it is done before torch would have started."""
        if self.device != "auto":
            return self.device
        wants_gpu = self.precision == "fp16" or (bulk and self.precision != "int8")
        return "cuda" if wants_gpu and has_device("cuda") else "cpu"


@cache
def has_device(device: str) -> bool:
    if not (sys.platform == "darwin" if device == "mps" else has_cuda_driver()):
        return False
    import torch

    return bool(torch.backends.mps.is_available() if device == "mps" else torch.cuda.is_available())


def has_cuda_driver() -> bool:
    """Spare machines with no NVIDIA card the seconds that importing torch takes."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)
