"""Work on plain strings, with no model and no files: languages, keyword terms, chunking, numbers and dates."""

from semsearch.text.chunking import CHARACTERS_PER_TOKEN, CHUNKER_VERSION, Passage, chunk, paragraphs, whole_passage
from semsearch.text.languages import STOP_WORDS, differ_in_language, guess_language, stop_words_among
from semsearch.text.normalise import SAME_LETTERS, ascii_digits, script_of
from semsearch.text.sketch import Originals, minhash
from semsearch.text.terms import (
    STEMMER_VERSION,
    TERMS_VERSION,
    codes,
    keyword_fields,
    matching_spans,
    query_terms,
    symbols,
)
from semsearch.text.values import Kind, Reading, is_iso_date, plain_text, readings, year
