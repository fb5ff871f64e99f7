"""Changes that a program asks for directly, and not through a sync: `add` and `remove`."""

import logging
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from semsearch.document import Document, Extract, Layout, valid_unicode
from semsearch.errors import SemsearchError
from semsearch.index import store
from semsearch.index.marks import clear_orphans, count_orphans, feedback_file
from semsearch.index.store import Connection, Entry, State
from semsearch.index.write.changes import Change, Delete, DeleteSource, Put
from semsearch.index.write.writer import Writer
from semsearch.progress import progress_bar
from semsearch.sequences import listed
from semsearch.sources import TEXT_BYTES
from semsearch.vectors import unit_rows

log = logging.getLogger(__name__)

_NO_LAYOUT = Layout()


def add_documents(writer: Writer, documents: list[Document], vectors: Any) -> None:
    puts = _additions(writer.db, writer.state, documents, vectors)
    with progress_bar("Adding", len(puts), "doc", unit_scale=True) as bar:
        writer.apply(puts, bar.update)


def remove_documents(writer: Writer, ids: Iterable[str], source: str | None, clear_marks: bool) -> int:
    """Return how many documents went. If marks still quote them, either clear those or say so."""
    before, orphans = writer.state.documents, count_orphans(writer.folder, writer.db)
    of_source = [] if source is None else _source_removal(writer.db, source)
    writer.apply([_removal(writer.db, ids), *of_source])
    if clear_marks:
        clear_orphans(writer.folder, writer.db)
    elif count := count_orphans(writer.folder, writer.db) - orphans:
        log.warning(
            "%s still holds the text of removed documents, in %d of its marks. To drop those, run "
            "`semsearch remove --clear-marks --index %s`.",
            *(feedback_file(writer.folder), count, shlex.quote(str(writer.folder))),
        )
    return before - writer.state.documents


def _additions(db: Connection, state: State, documents: Iterable[Document], vectors: Any) -> list[Put]:
    """Check every document before any is written."""
    entries: dict[str, Entry] = {}
    for position, document in enumerate(documents):
        entry = _entry(document, needs_text=state.model is not None)
        if entry.id in entries:
            first = list(entries).index(entry.id)
            raise SemsearchError(f"Documents {first} and {position} both have the id {entry.id!r}.")
        entries[entry.id] = entry
    for id, (_, source, _) in store.find_documents(db, entries).items():
        if source is not None:
            raise SemsearchError(f"The id {id!r} belongs to the source {source!r}. Give the document another.")
    if not entries or (vectors is None and state.model is not None):
        return [Put(entry) for entry in entries.values()]
    if vectors is None:
        raise SemsearchError("This index has no model, so add needs vectors=, with one row a document.")
    rows = outside_vectors(state, vectors, len(entries))
    return [Put(entry, vector=row) for entry, row in zip(entries.values(), rows, strict=True)]


def outside_vectors(state: State, vectors: Any, count: int) -> np.ndarray:
    """Check vectors that were made elsewhere, and scale them to length one."""
    if state.model is not None:
        raise SemsearchError(
            f"This index makes its own vectors with {state.model}. For vectors made elsewhere, "
            "use Index.create(path, dimension=...)."
        )
    try:
        rows = np.asarray(vectors, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise SemsearchError(f"The vectors are not an array of numbers: {error}") from error
    if rows.shape != (count, state.dimension):
        raise SemsearchError(f"The vectors have the shape {rows.shape}, not {(count, state.dimension)}.")
    if len(bad := np.flatnonzero(~np.isfinite(rows).all(axis=1) | ~rows.any(axis=1))):
        raise SemsearchError(f"Vector {bad[0]} is all zeros, or holds NaN or infinity.")
    sizes = np.maximum(rows.max(axis=1, initial=0), -rows.min(axis=1, initial=0))[:, None]
    return unit_rows(rows if ((sizes > 1e-9) & (sizes < 1e9)).all() else rows / sizes)  # Squares must fit in float32.


def _removal(db: Connection, ids: Iterable[str]) -> Delete:
    wanted = [valid_unicode(str(id)) for id in listed(ids)]
    found = store.find_documents(db, wanted)
    for id in wanted:
        if id not in found:
            raise SemsearchError(f"No document has the id {id!r}, so nothing was removed. A hit shows its full id.")
        _, source, file = found[id]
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


def _entry(document: Document, needs_text: bool) -> Entry:
    if not isinstance(document, Document):
        raise SemsearchError(f"add takes Document objects, not {type(document).__name__}.")
    if (
        not (isinstance(document.id, str) and document.id and valid_unicode(document.id) == document.id)
        or "\0" in document.id
    ):
        raise SemsearchError(f"A document's id must be a string that is not empty, not {document.id!r}.")
    if not isinstance(document.text, str) or (needs_text and not document.text.strip()):
        raise SemsearchError(f"The document {document.id!r} has no text.")
    if len(document.text) > TEXT_BYTES:
        raise SemsearchError(f"The document {document.id!r} has over {TEXT_BYTES:,} characters. Divide it.")
    if not (document.metadata is None or isinstance(document.metadata, Mapping)):
        raise SemsearchError(f"The metadata of {document.id!r} must be a dict.")
    return Entry(document.id, Extract(valid_unicode(document.text), _NO_LAYOUT, document.metadata or {}))
