"""Find the GPUs, and decide where and in what precision a model runs."""

import ctypes
import logging
import re
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, get_args

from semsearch.choices import Device, Precision
from semsearch.errors import SemsearchError

_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*

log = logging.getLogger(__name__)


class Card(NamedTuple):
    number: int
    name: str
    capability: tuple[int, int]


@cache
def driver() -> Any:
    """Return NVIDIA's driver library, or None. It can list the cards without the seconds that importing torch takes."""
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


@cache
def cards() -> list[Card]:
    count = ctypes.c_int()
    if driver() is None or driver().cuInit(0) or driver().cuDeviceGetCount(ctypes.byref(count)):
        return []
    return [_card(number) for number in range(count.value)]


def free_bytes(number: int) -> int:
    """Return a card's free memory, or 0 if it is too full to be opened."""
    context, free, total = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
    if driver().cuDevicePrimaryCtxRetain(ctypes.byref(context), number):  # Kept: torch and FAISS use the same one.
        return 0
    driver().cuCtxPushCurrent_v2(context)
    driver().cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
    driver().cuCtxPopCurrent_v2(ctypes.byref(context))
    return free.value


def _card(number: int) -> Card:
    name, major, minor = ctypes.create_string_buffer(100), ctypes.c_int(), ctypes.c_int()
    driver().cuDeviceGetName(name, len(name), number)
    driver().cuDeviceGetAttribute(ctypes.byref(major), _MAJOR, number)
    driver().cuDeviceGetAttribute(ctypes.byref(minor), _MINOR, number)
    return Card(number, name.value.decode(errors="replace"), (major.value, minor.value))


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
        """Return the device for a job. With `auto`, only `bulk` work repays the start of a GPU."""
        if self.device != "auto":
            return self.device
        wants_gpu = self.precision == "fp16" or (bulk and self.precision != "int8")
        return "cuda" if wants_gpu and torch_devices("cuda") else "cpu"

    def may_use_gpu(self) -> bool:
        """Whether bulk work might go to a GPU. Unlike `device_for`, this does not import torch to make sure."""
        return self.device != "cpu" and self.precision != "int8" and (self.device == "mps" or bool(cards()))


@cache
def torch_devices(kind: str) -> list[str]:
    """Name the devices of a kind that torch can run on, and say once why any card is left out."""
    if kind == "cpu" or not (sys.platform == "darwin" if kind == "mps" else cards()):
        return ["cpu"] * (kind == "cpu")
    import torch

    if kind == "mps":
        return ["mps"] * torch.backends.mps.is_available()
    usable = []
    for card in cards():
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
    """Whether torch can run on a card. Machine code serves later cards of its generation, and PTX all later ones."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures))
    return any(
        (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0])
        for kind, major, minor in built
    )
