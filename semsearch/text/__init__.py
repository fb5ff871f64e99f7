"""Work on plain strings, with no model and no files: languages, keyword terms, chunking, numbers and dates."""

from semsearch.text.chunking import CHARACTERS_PER_TOKEN, CHUNKER_VERSION, Passage, chunk, paragraphs, whole_passage
from semsearch.text.definitions import Definition, find_definitions
from semsearch.text.languages import STOP_WORDS, detect_languages, differ_in_language, stop_words_among
from semsearch.text.normalise import SAME_LETTERS, UNSPACED, ascii_digits, compatible, script_of, unwrapped
from semsearch.text.sketch import Originals, minhash
from semsearch.text.stems import OTHER_LANGUAGES, STEMMER_VERSION
from semsearch.text.terms import (
    TERMS_VERSION,
    KeywordFields,
    codes,
    definition_term,
    document_terms,
    keyword_fields,
    matching_spans,
    query_words,
    symbols,
)
from semsearch.text.values import Kind, Reading, is_iso_date, plain_text, readings, year
