"""The keyword files, in tantivy. After a crash they may hold extra passages, but they never lack one.

A commit in tantivy takes longer than all the rest of a small `add`. So a few passages may wait to be filed, and
a few deleted ones may linger. The state names them, and searches allow for them.
"""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from operator import itemgetter
from pathlib import Path

import tantivy
from tantivy import Query

from semsearch.errors import first_line
from semsearch.files import DerivedFileError, checksum, flush_to_disk, fresh_name
from semsearch.index import store
from semsearch.index.store import Connection, State
from semsearch.processes import parallel_map
from semsearch.text import STEMMER_VERSION, TERMS_VERSION, KeywordFields, keyword_fields

_FEW_DELETED = 200
_MOST_UNFILED, _MOST_LINGERING = 32, 64
SCHEMA = (
    tantivy.SchemaBuilder()
    .add_integer_field("number", indexed=True, fast=True)
    .add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
    .add_text_field("labels", tokenizer_name="whitespace", index_option="freq")
    .add_text_field("symbols", tokenizer_name="whitespace", index_option="basic")
    .build()
)

_SEGMENT_PARTS = ("idx", "pos", "term", "store", "fast", "fieldnorm")


def _numbered_from(number: int) -> Query:
    return Query.range_query(SCHEMA, "number", tantivy.FieldType.Integer, number, 2**62)


class KeywordWriter:
    """Changes to the keyword index. Nothing shows, or survives a crash, until `commit`."""

    def __init__(self, index: tantivy.Index) -> None:
        self._index = index
        self._writer: tantivy.IndexWriter | None = None

    def add(self, passages: Iterable[tuple[int, KeywordFields]]) -> tuple[int, int, int]:
        """Each comes with its number. Return how many passages, terms and labels that makes."""
        count = terms = names = 0
        with self._writing() as writer:
            for number, (words, labels, signs) in passages:
                document = tantivy.Document()
                document.add_integer("number", number)
                document.add_text("terms", words)
                document.add_text("labels", labels)
                document.add_text("symbols", signs)
                writer.add_document(document)
                count, terms, names = count + 1, terms + len(words.split()), names + len(labels.split())
        return count, terms, names

    def delete(self, numbers: list[int], from_number: int | None = None) -> None:
        with self._writing() as writer:
            writer.delete_documents_by_query(Query.term_set_query(SCHEMA, "number", numbers))
            if from_number is not None:
                writer.delete_documents_by_query(_numbered_from(from_number))

    def commit(self) -> None:
        with self._writing() as writer:
            writer.commit()

    def count(self) -> int:
        self._index.reload()
        return self._index.searcher().num_docs

    def close(self) -> None:
        """Let go of tantivy's lock, dropping whatever is not committed."""
        if self._writer:
            with self._writing() as writer:
                self._writer = None
                writer.wait_merging_threads()

    @contextmanager
    def _writing(self) -> Iterator[tantivy.IndexWriter]:
        try:
            self._writer = self._writer or self._index.writer(heap_size=64_000_000, num_threads=1)
            yield self._writer
        except ValueError as error:  # tantivy reports a full disk, like all else, as a ValueError.
            raise OSError(first_line(error)) from error


def open_keywords(folder: Path, state: State) -> tuple[tantivy.Index, list[Path], int]:
    """Return the index, its files, and how many passages they hold, deleted ones included."""
    if state.keyword_folder is None or state.terms_version != TERMS_VERSION:
        raise DerivedFileError
    if state.stemmer not in ("", STEMMER_VERSION):
        raise DerivedFileError
    files, held = verified_segments(folder / state.keyword_folder)
    try:
        with _lockable(folder / state.keyword_folder, files) as path:
            index = tantivy.Index.open(str(path))
            index.config_reader("manual")
        searcher = index.searcher()  # Beside a database from a backup, it may hold later passages and lack earlier.
        later = searcher.search(_numbered_from(state.filed_end), 1).count  # type: ignore[attr-defined]
        if searcher.num_docs - later < state.filed_passages:
            raise DerivedFileError
    except (OSError, ValueError) as error:
        raise DerivedFileError from error
    return index, files, held


def resume_keywords(folder: Path, state: State) -> KeywordWriter:
    """Open the keyword index for writing, after removing the deletion files of a commit that was killed."""
    index, files, _ = open_keywords(folder, state)
    for path in set((folder / str(state.keyword_folder)).glob("*.del")).difference(files):
        with suppress(OSError):
            path.unlink()
    return KeywordWriter(index)


@contextmanager
def _lockable(folder: Path, files: list[Path]) -> Iterator[Path]:
    """Yield a folder that tantivy can lock, as it must even to read. For a read-only one, that is a folder of links."""
    lock = folder / ".tantivy-meta.lock"
    if os.access(lock if lock.exists() else folder, os.W_OK):
        yield folder
        return
    with tempfile.TemporaryDirectory() as links:
        for path in (folder / "meta.json", *files):
            Path(links, path.name).symlink_to(path)
        yield Path(links)


def has_much_waste(folder: Path, state: State) -> bool:
    """Whether a rebuild would drop many deleted passages. tantivy keeps them until it merges their segment."""
    try:
        _, held = verified_segments(folder / str(state.keyword_folder))
    except DerivedFileError:
        return True
    return held - state.passages > max(_FEW_DELETED, state.passages / 3)


def may_wait(state: State, count: int) -> bool:
    """Whether so many more passages may stay unfiled."""
    return len(state.unfiled) + count <= min(_MOST_UNFILED, state.filed_passages)


def note_deleted(state: State, numbers: list[int]) -> list[int]:
    """Count deleted passages in `state`. Return those to take out of the files once it is committed: none, if few."""
    overdue = [*state.lingering, *(number for number in numbers if number < state.filed_end)]
    state.passages, state.unfiled = state.passages - len(numbers), sorted({*state.unfiled}.difference(numbers))
    state.lingering = overdue if len(overdue) <= min(_MOST_LINGERING, state.passages / 10) else []
    return [] if state.lingering else overdue


def unfiled_keywords(db: Connection, state: State) -> list[tuple[int, KeywordFields]]:
    stored = store.read_passage_texts(db, state.filed_end) if state.unfiled else ()
    return [(number, keyword_fields(*passage)) for number, passage in stored]


def file_keywords(writer: KeywordWriter, passages: Iterable[tuple[int, KeywordFields]], state: State) -> None:
    """Add passages, among them all that were unfiled. The caller commits the writer, and then `state`."""
    added = writer.add(passages)
    state.unfiled, state.keyword_totals = [], [sum(each) for each in zip(state.keyword_totals, added, strict=True)]


def build_keywords(db: Connection, path: Path | None, state: State) -> tantivy.Index:
    """Index every stored passage: into a new folder, or with no path, in memory."""
    state.keyword_totals, state.lingering = [0, 0, 0], []
    index = _new_index(path)
    writer = KeywordWriter(index)
    passages = parallel_map(_stored_fields, store.read_passage_texts(db), itemgetter(1), lambda row: len(row[1][0]))
    with closing(passages):  # After an interrupt, its worker processes end here.
        file_keywords(writer, ((number, fields) for (number, _), fields in passages), state)
    writer.commit()
    writer.close()
    index.reload()
    return index


def _stored_fields(passages: list[tuple[str, str | None, str, str]]) -> list[KeywordFields]:
    return [keyword_fields(*passage) for passage in passages]


def write_keywords(db: Connection | None, folder: Path, state: State) -> tantivy.Index:
    """Build a new keyword folder, and name it in `state`, which the caller then commits."""
    path = folder / fresh_name("keywords")
    path.mkdir()
    index = build_keywords(db, path, state) if db else _new_index(path)
    flush_to_disk(path)
    state.keyword_folder, state.terms_version, state.stemmer = path.name, TERMS_VERSION, STEMMER_VERSION
    return index


def _new_index(path: Path | None) -> tantivy.Index:
    try:
        index = tantivy.Index(SCHEMA, str(path) if path else None)
    except ValueError as error:
        raise OSError(first_line(error)) from error
    index.config_reader("manual")
    return index


def verified_segments(folder: Path) -> tuple[list[Path], int]:
    """Check a tantivy index, and return its files and how many passages they hold, deleted ones included.

    Each file ends in JSON with a checksum, that JSON's length and a marker. tantivy itself does not check it.
    """
    try:
        segments = json.loads(listing := (folder / "meta.json").read_bytes())["segments"]
        paths = [
            folder / f"{segment['segment_id'].replace('-', '')}.{part}"
            for segment in segments
            for part in (*_SEGMENT_PARTS, *([f"{segment['deletes']['opstamp']}.del"] if segment["deletes"] else []))
        ]
        for path in paths:
            try:
                with path.open("rb") as file:
                    file.seek(-8, os.SEEK_END)
                    length = int.from_bytes(file.read(4), "little")
                    body = file.seek(-8 - length, os.SEEK_END)
                    if json.loads(file.read(length))["crc"] != checksum(path, body):
                        raise DerivedFileError
            except FileNotFoundError:
                if (folder / "meta.json").read_bytes() == listing:  # Otherwise a writer has just merged it away.
                    raise
        return paths, sum(segment["max_doc"] for segment in segments)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise DerivedFileError from error
