"""Stem a word in the language of its passage, with Snowball's stemmers."""

import re
import threading
from collections.abc import Iterable

import Stemmer

from semsearch.text.normalise import fold, script_of

STEMMER_VERSION = Stemmer.version()
"""Its releases stem some words differently."""
_BY_SCRIPT = {
    "latin": "en ca cs da de eo es et eu fi fr ga hu id it lt nl no pl pt ro sr st sv tr".split(),
    "cyrillic": ["ru", "sr"],
    "arabic": ["ar", "fa"],
    "devanagari": ["hi", "ne"],
    "hebrew": ["he", "yi"],
    "greek": ["el"],
    "armenian": ["hy"],
    "tamil": ["ta"],
}
"""The first of each script stems its words in a passage of any language that is not listed with it."""
OTHER_LANGUAGES = sorted({language for languages in _BY_SCRIPT.values() for language in languages[1:]})
"""The languages whose stems are marked with their code, so that they never meet another language's."""
_HEBREW_PREFIXES = re.compile("ו?(?:כ?ש)?[בכלמ]?ה?")
_ARABIC_LETTERS = str.maketrans("یک", "يك")
_ARABIC_ARTICLE = re.compile("^(?:[وبفك]?ال|لل)(?=...)")
_stemmers = threading.local()  # A stemmer cannot be shared between threads.


def stems(word: str, languages: Iterable[str | None]) -> list[str]:
    """Return a word's stem in each language, and also its stem without accents, as people often type it."""
    if not (own := _BY_SCRIPT.get(script_of(word[0]))):
        return [fold(word)]
    forms, found = list(dict.fromkeys([word.replace("İ", "i").lower(), fold(word)])), list[str]()
    for language in dict.fromkeys(each if each in own else own[0] for each in languages):
        mark = "" if language == own[0] else f"{language}:"
        found += (mark + fold(stem) for stem in _stems_in(language, forms) if stem)
    return list(dict.fromkeys(found))


def _stems_in(language: str, forms: list[str]) -> list[str]:
    """The last of the `forms` is the folded one."""
    if language == "he":  # Snowball has no Hebrew. Prepositions and the article are written as part of a word.
        prefix = _HEBREW_PREFIXES.match(bare := forms[-1])
        return [bare[cut:] for cut in range(1 + (prefix.end() if prefix else 0)) if not cut or len(bare) - cut > 2]
    if language == "ar":
        forms = [_ARABIC_ARTICLE.sub("", forms[-1].translate(_ARABIC_LETTERS))]
    if (stemmer := vars(_stemmers).get(language)) is None:
        stemmer = vars(_stemmers)[language] = Stemmer.Stemmer(language, 0)
    found: list[str] = stemmer.stemWords(forms)
    if language == "ru":  # Snowball takes the end of a bare stem for an ending: систем gives сист, but система систем.
        while len(found[-1]) > 4 and (shorter := stemmer.stemWord(found[-1])) != found[-1]:
            found = [shorter]
    return found
