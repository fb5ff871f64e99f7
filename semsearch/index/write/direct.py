"""Changes that a program asks for directly, and not through a sync: `add`, `update` and `remove`."""

import logging
import shlex
from collections.abc import Iterator, Mapping
from itertools import repeat
from typing import Any

import numpy as np

from semsearch.errors import NoDocumentError, SemsearchError
from semsearch.index import store
from semsearch.index.conditions import Where, is_empty, is_negated, parse_filter
from semsearch.index.marks import clear_orphans, count_orphans, feedback_file
from semsearch.index.models import ModelLoader
from semsearch.index.store import Connection, Database, FilterMask, State
from semsearch.index.write.changes import Change, Delete, DeleteSource, Put, SetMetadata
from semsearch.index.write.rows import Additions
from semsearch.index.write.writer import Writer, writing
from semsearch.progress import progress_bar
from semsearch.sources import Columns, spooled

log = logging.getLogger(__name__)

_Found = dict[str, tuple[int, str | None, str | None]]
"""Each document's number, source and file, by id."""


def add_documents(database: Database, models: ModelLoader, rows: Any, vectors: Any, columns: Columns) -> list[str]:
    """Check every row before any is written, and before the index is locked. Meanwhile they wait on disk."""
    checked = Additions(rows, vectors, columns, database.state())
    additions, given = spooled(checked), checked.vectors

    def puts() -> Iterator[Put]:
        rows = repeat(None) if given is None else (row for at, row in enumerate(given) if at not in checked.passed_over)
        for addition, row in zip(additions, rows, strict=False):
            yield Put(addition.entry(), vector=np.frombuffer(addition.vector, "<f2") if addition.vector else row)

    with writing(database, models) as writer, progress_bar("Adding", len(additions), "doc", unit_scale=True) as bar:
        for id, (_, source, _) in store.find_documents(writer.db, checked.ids).items():
            if source is not None:
                raise SemsearchError(f"The id {id!r} belongs to the source {source!r}. Give the document another.")
        writer.apply(puts(), bar.update)
    return checked.kept_ids


def update_document(writer: Writer, id: str, metadata: Mapping[str, Any]) -> None:
    if not (found := store.find_documents(writer.db, [id])):
        raise NoDocumentError(id)
    number, source, _ = found[id]
    if source is not None:
        raise SemsearchError(f"{id!r} belongs to the source {source!r}, which sets its metadata. Change it there.")
    writer.apply([SetMetadata(number, store.metadata_json(id, metadata))])


def remove_documents(writer: Writer, ids: list[str], where: Where | None, source: str | None, clear_marks: bool) -> int:
    """Return how many documents went. If marks still quote them, either clear those or say so."""
    if where is not None and (ids or source is not None):
        raise SemsearchError("Give remove either a filter, or ids or a source. A filter can name ids with $id.")
    before, orphans = writer.state.documents, count_orphans(writer.folder, writer.db)
    of_source = [] if source is None else _source_removal(writer.db, source)
    found = _named(writer.db, ids) if where is None else _matching(writer.db, writer.state, where)
    writer.apply([_removal(found), *of_source])
    if clear_marks:
        clear_orphans(writer.folder, writer.db)
    elif count := count_orphans(writer.folder, writer.db) - orphans:
        log.warning(
            "%s still holds the text of removed documents, in %d of its marks. To drop those, run "
            "`semsearch remove --clear-marks --index %s`.",
            *(feedback_file(writer.folder), count, shlex.quote(str(writer.folder))),
        )
    return before - writer.state.documents


def _named(db: Connection, ids: list[str]) -> _Found:
    found = store.find_documents(db, ids)
    if missing := [id for id in ids if id not in found]:
        raise SemsearchError(f"No document has the id {missing[0]!r}, so nothing was removed. A hit shows its full id.")
    return found


def _matching(db: Connection, state: State, where: Where) -> _Found:
    if (filter := parse_filter(where)) is None or is_empty(filter):
        raise SemsearchError("The filter is empty, and would remove every document. Give it a condition.")
    found = store.owners_of(db, FilterMask(db, filter, state).numbers.tolist())
    if found and is_negated(filter):  # $ne on a misspelt field would match everything.
        store.refuse_unknown_fields(list(store.field_names(db)), filter)
    return found


def _removal(found: _Found) -> Delete:
    for id, (_, source, file) in found.items():
        if source is not None:
            glob = shlex.quote(f"/{file}") if file else "GLOB"
            raise SemsearchError(
                f"{id!r} belongs to the source {source!r}, and would come back with the next sync. "
                f"Delete it there, index its folder with --exclude {glob}, "
                f"or drop the whole source with `semsearch remove --source {shlex.quote(source)}`."
            )
    return Delete([number for number, _, _ in found.values()])


def _source_removal(db: Connection, name: str) -> list[Change]:
    names = [source.name for source in store.known_sources(db)]
    if name not in names:
        raise SemsearchError(f"There is no source named {name!r}. The sources are: {', '.join(names) or 'none'}.")
    return [Delete(store.source_documents(db, name)), DeleteSource(name)]
