"""BM25 search on tantivy. After a crash the keyword index may hold extra passages, but it never lacks one."""

import json
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from operator import itemgetter
from pathlib import Path

import tantivy
from tantivy import Occur, Query

from semsearch.errors import first_line
from semsearch.files import DerivedFileError, MappedFiles, checksum, flush_to_disk, fresh_name
from semsearch.index import store
from semsearch.index.store import Connection, FilterMask, State
from semsearch.processes import parallel_map
from semsearch.text import STEMMER_VERSION, TERMS_VERSION, codes, keyword_fields, query_terms, symbols

_RARE = 3  # A code in no more passages than this is taken to name them.
_FEW_DELETED = 200
_SCHEMA = (
    tantivy.SchemaBuilder()
    .add_integer_field("number", indexed=True, fast=True)
    .add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
    .add_text_field("symbols", tokenizer_name="whitespace", index_option="basic")
    .build()
)

_SEGMENT_PARTS = ("idx", "pos", "term", "store", "fast", "fieldnorm")


class KeywordView:
    """The keywords of one generation of an index."""

    def __init__(self, index: tantivy.Index, generation: str, files: Iterable[Path] = ()) -> None:
        self.generation, self.mapped = generation, MappedFiles(files)
        self._searcher = index.searcher()

    def best(self, text: str, count: int, allowed: FilterMask | None) -> dict[int, float]:
        """Return the BM25 scores of the best passages by number, best first."""
        return self._run(_any_term(text), count, allowed)

    def scores(self, text: str, numbers: list[int]) -> dict[int, float]:
        """Return the BM25 scores of those among some passages that match at all."""
        return self._run(_among(_any_term(text), numbers), len(numbers) + 1)

    def has_all_terms(self, text: str, allowed: FilterMask | None) -> bool:
        """Whether some one passage holds every term of a query."""
        clauses = [(Occur.Must, Query.term_query(_SCHEMA, "terms", t, "freq")) for t in set(query_terms(text))]
        return not clauses or bool(self._run(Query.boolean_query(clauses), 1, allowed))

    def coverage(self, text: str) -> float:
        """Return the share of a query's terms that occur in the index at all."""
        known = [self._searcher.doc_freq("terms", term) > 0 for term in query_terms(text)]
        return sum(known) / len(known) if known else 1

    def code_holders(self, text: str) -> dict[int, float]:
        """Return the passages that hold rare codes of a query, such as part numbers, with their share of them."""
        holders = (self._run(Query.term_query(_SCHEMA, "terms", code, "freq"), _RARE + 1) for code in set(codes(text)))
        rare = [numbers for numbers in holders if 0 < len(numbers) <= _RARE]
        counts = Counter(number for numbers in rare for number in numbers)
        return {number: count / len(rare) for number, count in counts.items()}

    def _run(self, query: Query, count: int, allowed: FilterMask | None = None) -> dict[int, float]:
        if allowed is not None:
            # To name every passage of a broad filter costs more than to look deeper without it.
            depth = 4 * count
            while depth < len(allowed.numbers) // 4:
                found = self._run(query, depth)
                passing = [(n, score) for n, score in found.items() if n < len(allowed.mask) and allowed.mask[n]]
                if len(passing) >= count or len(found) < depth:
                    return dict(passing[:count])
                depth *= 8
            query = _among(query, allowed.numbers.tolist())
        hits = self._searcher.search(query, min(count, self._searcher.num_docs + 1), count=False).hits
        numbers = self._searcher.fast_field_values("number", [address for _, address in hits])
        return {int(number or 0): score for number, (score, _) in zip(numbers, hits, strict=True)}


def _any_term(text: str) -> Query:
    words = Counter(query_terms(text))
    field, wanted = ("terms", words) if words else ("symbols", Counter(symbols(text)))
    clauses = [
        Query.boost_query(query, repeats) if repeats > 1 else query
        for term, repeats in sorted(wanted.items())
        for query in [Query.term_query(_SCHEMA, field, term, "freq" if words else "basic")]
    ]
    return Query.boolean_query([(Occur.Should, clause) for clause in clauses])


def _among(query: Query, numbers: list[int]) -> Query:
    named = Query.const_score_query(Query.term_set_query(_SCHEMA, "number", numbers), 0)
    return Query.boolean_query([(Occur.Must, query), (Occur.Must, named)])


def _numbered_from(number: int) -> Query:
    return Query.range_query(_SCHEMA, "number", tantivy.FieldType.Integer, number, 2**62)


class KeywordWriter:
    """Changes to the keyword index. Nothing shows, or survives a crash, until `commit`."""

    def __init__(self, index: tantivy.Index) -> None:
        self._index = index
        self._writer: tantivy.IndexWriter | None = None

    def add(self, passages: Iterable[tuple[int, tuple[str, str]]]) -> None:
        """Each comes with its number and its `keyword_fields`."""
        with self._writing() as writer:
            for number, (words, signs) in passages:
                document = tantivy.Document()
                document.add_integer("number", number)
                document.add_text("terms", words)
                document.add_text("symbols", signs)
                writer.add_document(document)

    def delete(self, numbers: list[int], from_number: int | None = None) -> None:
        with self._writing() as writer:
            writer.delete_documents_by_query(Query.term_set_query(_SCHEMA, "number", numbers))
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


def open_keywords(folder: Path, state: State) -> tuple[tantivy.Index, list[Path]]:
    """Return the index and its files."""
    if state.keyword_folder is None or state.terms_version != TERMS_VERSION:
        raise DerivedFileError
    if state.stemmer not in ("", STEMMER_VERSION):
        raise DerivedFileError
    files, _ = verified_segments(folder / state.keyword_folder)
    try:
        with _lockable(folder / state.keyword_folder, files) as path:
            index = tantivy.Index.open(str(path))
            index.config_reader("manual")
        searcher = index.searcher()  # Beside a database from a backup, it may hold later passages and lack earlier.
        later = searcher.search(_numbered_from(state.next_passage), 1).count  # type: ignore[attr-defined]
        if searcher.num_docs - later < state.passages:
            raise DerivedFileError
    except (OSError, ValueError) as error:
        raise DerivedFileError from error
    return index, files


def resume_keywords(folder: Path, state: State) -> KeywordWriter:
    """Open the keyword index for writing, after removing the deletion files of a commit that was killed."""
    index, files = open_keywords(folder, state)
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


def build_keywords(db: Connection, path: Path | None) -> tantivy.Index:
    """Index every stored passage: into a new folder, or with no path, in memory."""
    index = _new_index(path)
    writer = KeywordWriter(index)
    passages = parallel_map(keyword_fields, store.read_passage_texts(db), itemgetter(1), lambda row: len(row[1]))
    with closing(passages):  # After an interrupt, its worker processes end here.
        writer.add((number, fields) for (number, _), fields in passages)
    writer.commit()
    writer.close()
    index.reload()
    return index


def write_keywords(db: Connection | None, folder: Path, state: State) -> tantivy.Index:
    """Build a new keyword folder, and name it in `state`, which the caller then commits."""
    path = folder / fresh_name("keywords")
    path.mkdir()
    index = build_keywords(db, path) if db else _new_index(path)
    flush_to_disk(path)
    state.keyword_folder, state.terms_version, state.stemmer = path.name, TERMS_VERSION, STEMMER_VERSION
    return index


def _new_index(path: Path | None) -> tantivy.Index:
    try:
        index = tantivy.Index(_SCHEMA, str(path) if path else None)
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
