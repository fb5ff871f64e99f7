"""Small things that every package does with strings."""

from collections.abc import Collection, Iterable
from itertools import islice


def listed(values: str | Iterable[str] | None) -> list[str]:
    """Take one string as a list of one, and not as its characters."""
    return [] if values is None else [values] if isinstance(values, str) else list(values)


def first_few(items: Collection[object], count: int = 8) -> str:
    return ", ".join([*map(str, islice(items, count)), *["..."] * (len(items) > count)])


def shortened(text: str, length: int = 60) -> str:
    line = " ".join(text[: 10 * length].split())
    return line if len(line) <= length else f"{line[: length - 1].rstrip()}…"
