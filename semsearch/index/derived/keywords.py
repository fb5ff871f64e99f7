"""BM25 search on tantivy. After a crash the keyword index may hold extra passages, but it never lacks one."""

import json
import math
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import product
from operator import itemgetter
from pathlib import Path

import tantivy
from tantivy import Occur, Query

from semsearch.errors import first_line
from semsearch.files import DerivedFileError, MappedFiles, checksum, flush_to_disk, fresh_name
from semsearch.index import store
from semsearch.index.store import Connection, FilterMask, State
from semsearch.processes import parallel_map
from semsearch.text import (
    OTHER_LANGUAGES,
    STEMMER_VERSION,
    TERMS_VERSION,
    KeywordFields,
    codes,
    definition_term,
    keyword_fields,
    query_words,
    symbols,
)

_RARE = 3  # A code in no more passages than this is taken to name them.
_FEW_DELETED = 200
_WORD_FIELDS = {"terms": 1, "labels": 0.5}  # With their weights.
_DEFINITION_WEIGHT = 4
_FULL_MATCH_WORDS = 4
_SCHEMA = (
    tantivy.SchemaBuilder()
    .add_integer_field("number", indexed=True, fast=True)
    .add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
    .add_text_field("labels", tokenizer_name="whitespace", index_option="freq")
    .add_text_field("symbols", tokenizer_name="whitespace", index_option="basic")
    .build()
)

_SEGMENT_PARTS = ("idx", "pos", "term", "store", "fast", "fieldnorm")


class KeywordView:
    """The keywords of one generation of an index."""

    def __init__(self, index: tantivy.Index, generation: str, files: Iterable[Path] = ()) -> None:
        self.generation, self.mapped = generation, MappedFiles(files)
        self._searcher = index.searcher()
        self._languages = tuple(code for code in OTHER_LANGUAGES if self._searcher.doc_freq("symbols", code))

    def best(self, text: str, count: int, allowed: FilterMask | None) -> dict[int, float]:
        """Return the BM25 scores of the best passages by number, best first."""
        return self._run(self._any_term(text), count, allowed)

    def scores(self, text: str, numbers: list[int]) -> dict[int, float]:
        """Return the BM25 scores of those among some passages that match at all."""
        return self._run(_among(self._any_term(text), numbers), len(numbers) + 1)

    def full_score(self, text: str) -> float:
        """Return the BM25 score of an average passage that has each of a query's words once.

        A long query is never matched whole, so a few rare words also make a full match.
        """
        total, full = self._searcher.num_docs, 0.0
        for word in query_words(text, self._languages):
            count = max(self._searcher.doc_freq(field, term) for field in _WORD_FIELDS for term in word.terms)
            if (full := full + word.weight * _rarity(count, total)) > (most := _FULL_MATCH_WORDS * _rarity(1, total)):
                return most
        return full

    def has_all_terms(self, text: str, allowed: FilterMask | None) -> bool:
        """Whether some one passage holds every word of a query."""
        words = [[_term("terms", term) for term in own.terms] for own in query_words(text, self._languages)]
        return not words or bool(self._run(Query.boolean_query([(Occur.Must, _any(own)) for own in words]), 1, allowed))

    def coverage(self, text: str) -> float:
        """Return the share of a query's words that occur in the index at all."""
        known = [
            any(self._searcher.doc_freq(field, term) for field in _WORD_FIELDS for term in word.terms)
            for word in query_words(text, self._languages)
        ]
        return sum(known) / len(known) if known else 1

    def code_holders(self, text: str) -> dict[int, float]:
        """Return the passages that hold rare codes of a query, such as part numbers, with their share of them."""
        holders = (self._run(_term("terms", code), _RARE + 1) for code in set(codes(text)))
        rare = [numbers for numbers in holders if 0 < len(numbers) <= _RARE]
        counts = Counter(number for numbers in rare for number in numbers)
        return {number: count / len(rare) for number, count in counts.items()}

    def _any_term(self, text: str) -> Query:
        if not (words := query_words(text, self._languages)):
            return _any(_term("symbols", symbol) for symbol in sorted(symbols(text)))
        weights: dict[tuple[str, str], float] = defaultdict(float)
        for (field, weight), word in product(_WORD_FIELDS.items(), words):
            for term, share in self._shares(field, word.terms).items():
                weights[field, term] += weight * word.weight * share
        if name := definition_term(text):
            weights["terms", name] = _DEFINITION_WEIGHT
        return _any(_term(*key, weight) for key, weight in sorted(weights.items()))

    def _shares(self, field: str, terms: list[str]) -> dict[str, float]:
        """Weigh the terms of one word, so that it counts the same in any language and spelling.

        Each is given the inverse document frequency of the commonest. Otherwise an English word would count for far
        more in the one German passage that quotes it. The spellings in one language share their weight.
        """
        counts = {term: count for term in terms if (count := self._searcher.doc_freq(field, term))}
        if len(counts) < 2:
            return dict.fromkeys(counts, 1)
        rarity = {term: _rarity(count, self._searcher.num_docs) for term, count in counts.items()}
        spellings = Counter(term.rpartition(":")[0] for term in counts)
        return {term: min(rarity.values()) / own / spellings[term.rpartition(":")[0]] for term, own in rarity.items()}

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


def _rarity(count: int, total: int) -> float:
    """BM25's inverse document frequency. The count may include deleted passages."""
    return math.log((max(total, count) + 1) / (count + 0.5))


def _term(field: str, term: str, weight: float = 1) -> Query:
    query = Query.term_query(_SCHEMA, field, term, "basic" if field == "symbols" else "freq")
    return query if weight == 1 else Query.boost_query(query, weight)


def _any(queries: Iterable[Query]) -> Query:
    return Query.boolean_query([(Occur.Should, query) for query in queries])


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

    def add(self, passages: Iterable[tuple[int, KeywordFields]]) -> None:
        """Each comes with its number."""
        with self._writing() as writer:
            for number, (words, labels, signs) in passages:
                document = tantivy.Document()
                document.add_integer("number", number)
                document.add_text("terms", words)
                document.add_text("labels", labels)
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
    passages = parallel_map(_stored_fields, store.read_passage_texts(db), itemgetter(1), lambda row: len(row[1][0]))
    with closing(passages):  # After an interrupt, its worker processes end here.
        writer.add((number, fields) for (number, _), fields in passages)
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
