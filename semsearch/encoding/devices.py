"""Where, and in what precision, a model runs."""

import logging
import re
import sys
from dataclasses import dataclass
from functools import cache
from typing import Literal, get_args

from semsearch.encoding import cuda
from semsearch.errors import SemsearchError

log = logging.getLogger(__name__)

Device = Literal["auto", "cpu", "cuda", "mps"]
Precision = Literal["auto", "int8", "fp16", "fp32"]


@dataclass(frozen=True, slots=True)
class Hardware:
    """The user's choice of device and precision, checked against the machine."""

    device: Device = "auto"
    precision: Precision = "auto"

    def __post_init__(self) -> None:
        for value, choices in ((self.device, get_args(Device)), (self.precision, get_args(Precision))):
            if value not in choices:
                raise SemsearchError(f"{value!r} is not one of {', '.join(choices)}.")
        if self.device in ("cuda", "mps") and not torch_devices(self.device):
            raise SemsearchError(f"torch finds no {self.device} device that it can use. Use --device cpu.")
        if self.precision == "int8" and self.device in ("cuda", "mps"):
            raise SemsearchError("int8 runs on the CPU only. Use --device cpu, or --precision fp16.")
        if self.precision == "fp16" and self.device_for(bulk=True) == "cpu":
            raise SemsearchError("fp16 needs a GPU. On the CPU, use --precision int8 or fp32.")

    def device_for(self, bulk: bool) -> Device:
        """Left to itself, a small job stays on the CPU: it is done before torch would have started."""
        if self.device != "auto":
            return self.device
        wants_gpu = self.precision == "fp16" or (bulk and self.precision != "int8")
        return "cuda" if wants_gpu and torch_devices("cuda") else "cpu"

    def may_use_gpu(self) -> bool:
        """Like `device_for`, but without importing torch to make sure."""
        return self.device != "cpu" and self.precision != "int8" and (self.device == "mps" or bool(cuda.cards()))


@cache
def torch_devices(kind: str) -> list[str]:
    """Name the devices of a kind that torch can run on, and say once why any card is left out."""
    if kind == "cpu" or not (sys.platform == "darwin" if kind == "mps" else cuda.cards()):
        return ["cpu"] * (kind == "cpu")
    import torch

    if kind == "mps":
        return ["mps"] * torch.backends.mps.is_available()
    usable = []
    for card in cuda.cards():
        if not torch.cuda.is_available():
            cause = f"needs a driver for CUDA {torch.version.cuda}" if torch.version.cuda else "is built without CUDA"
        elif not _has_kernels(torch.cuda.get_arch_list(), card.capability):
            cause = "has no kernels for its compute capability, {}.{}".format(*card.capability)
        else:
            usable.append(f"cuda:{card.number}")
            continue
        log.warning(
            "The %s is not used, as torch %s %s. Install a build that suits it.", card.name, torch.__version__, cause
        )
    return usable


def _has_kernels(architectures: list[str], capability: tuple[int, int]) -> bool:
    """Machine code serves the later cards of its own generation, and PTX all later ones."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures))
    return any(
        (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0])
        for kind, major, minor in built
    )
