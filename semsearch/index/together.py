"""Open several indexes as one."""

import os
from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path

from semsearch.choices import Device, Precision
from semsearch.devices import Hardware
from semsearch.encoding import TextEmbedder
from semsearch.errors import SemsearchError
from semsearch.files import PathLike
from semsearch.index.models import ModelLoader
from semsearch.index.search.members import MOST_LOCAL, LocalMembers, Members
from semsearch.index.search.reader import Reader
from semsearch.index.searchable import Searchable
from semsearch.index.shards import refuse_broken_set
from semsearch.index.store import Database


def open_together(
    paths: Iterable[PathLike],
    scheduler: str | None,
    *,
    encoder: TextEmbedder | None = None,
    device: Device = "auto",
    precision: Precision = "auto",
    trust_remote_code: bool = False,
) -> Searchable:
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    names = list(dict.fromkeys(str(Path(own) if scheduler else Path(own).expanduser().resolve()) for own in given))
    if not names or (len(names) > MOST_LOCAL and not scheduler):
        raise SemsearchError(f"Name from 1 to {MOST_LOCAL} indexes, not {len(names)}. For more, use --scheduler.")
    models = ModelLoader(Path(names[0]), Hardware(device, precision), trust_remote_code, encoder)
    with ExitStack() as on_failure:
        if scheduler:
            from semsearch.index.search.remote import RemoteMembers

            members: Members = on_failure.enter_context(closing(RemoteMembers(names, scheduler, models)))
        else:
            readers = (Reader(Database(folder), models.in_folder(folder)) for folder in map(Path, names))
            members = LocalMembers({name: on_failure.enter_context(closing(next(readers))) for name in names})
        refuse_broken_set(names, states := members.states(), members.each(Reader.source_names))
        if encoder is not None:
            models.refuse_other_encoder(states[0])
        on_failure.pop_all()
    return Searchable(members)
