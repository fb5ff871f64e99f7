"""Conveniences that the public functions share."""

from collections.abc import Iterable


def listed(values: str | Iterable[str] | None) -> list[str]:
    """Take one string as a list of one, and not as its characters."""
    return [] if values is None else [values] if isinstance(values, str) else list(values)
