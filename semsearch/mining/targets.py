"""Refuse an output file that could not be written, or must not be."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from semsearch.errors import SemsearchError
from semsearch.mining.output import TEXT_WRITERS, Target
from semsearch.sources.files import suffix_of


def check_targets(targets: Sequence[tuple[Target, Collection[str]]], inputs: Iterable[object], force: bool) -> None:
    """Refuse, before the work starts, a file that could not be written or must not be. Each has its extensions."""
    taken = [
        Path(each).expanduser()
        for each in (getattr(i, "path", i) for i in inputs)
        if isinstance(each, str | os.PathLike)
    ]
    paths = [(Path(target).expanduser(), suffixes) for target, suffixes in targets if target is not None]
    if len({path.resolve() for path, _ in paths}) < len(paths):
        raise SemsearchError(f"Two outputs are both {paths[0][0]}. Give each a file of its own.")
    for path, suffixes in paths:
        is_packed = path.suffix.lower() == ".gz"
        if suffix_of(path.name) not in suffixes or (is_packed and suffix_of(path.name) not in TEXT_WRITERS):
            raise SemsearchError(f"{path} must end in one of {', '.join(sorted(suffixes))}.")
        for each in taken:
            if (
                path.exists()
                and each.exists()
                and (path.samefile(each) or path.resolve().is_relative_to(each.resolve()))
            ):
                raise SemsearchError(f"{path} is an input, and is never written to. Name another file.")
        if path.is_dir() or (path.exists() and not force):
            raise SemsearchError(
                f"{path} exists. Name another file{'' if path.is_dir() else ', or replace it with --force'}."
            )
