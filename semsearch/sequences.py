"""Small helpers for strings and lists."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def listed(values: str | Iterable[str] | None) -> list[str]:
    """Return a list of strings. One string becomes a list of one, and None an empty list."""
    return [] if values is None else [values] if isinstance(values, str) else list(values)


def in_groups(items: Iterable[T], size: Callable[[T], int], enough: int) -> Iterator[list[T]]:
    """Yield runs of items, each as soon as their sizes add up to `enough`."""
    group, total = [], 0
    for item in items:
        group.append(item)
        if (total := total + size(item)) >= enough:
            yield group
            group, total = [], 0
    if group:
        yield group


def first_few(items: Collection[object], count: int = 8) -> str:
    return ", ".join([*map(str, islice(items, count)), *["..."] * (len(items) > count)])


def shortened(text: str, length: int = 60) -> str:
    line = " ".join(text[: 10 * length].split())
    return line if len(line) <= length else f"{line[: length - 1].rstrip()}…"
