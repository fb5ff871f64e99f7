"""Ask NVIDIA's driver about the cards. It answers without the seconds that importing torch takes."""

import ctypes
import sys
from functools import cache
from typing import Any, NamedTuple

_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*


class Card(NamedTuple):
    number: int
    name: str
    capability: tuple[int, int]


@cache
def driver() -> Any:
    """Return the driver's library, or None. Loading it does not start it."""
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
    """A card that is too full to be opened has none."""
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
