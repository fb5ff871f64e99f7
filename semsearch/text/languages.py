"""Tell which language a text is in, and which of its words are stop words."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from semsearch.text.normalise import fold, script_of

STOP_WORDS = {
    "en": "a about also an and any are as at be been being but by can could did do does for from had has have "
    "how i if in into is it its many may me much must my no not of on or our should so some such than that the "
    "their them then there these they this those to was we were what when where which who whom whose why "
    "will with would you your arent cant couldnt didnt doesnt dont hasnt havent isnt shouldnt wasnt wont",
    "de": "aber als am an auch auf aus bei bis das dass dem den der des die durch ein eine einem einen einer "
    "eines er es für gibt haben hat hatte ich im in ist kann man mein meine mit nach nicht oder sich sie sind "
    "über um und viele vom von vor wann war waren warum was welche welchem welchen welcher welches wer werden "
    "wie wir wird wo wurde wurden zu zum zur",
    "es": "a al como con cuál cuáles cuándo cuántas cuánto cuántos de del dónde el en era es esta este fue ha la "
    "las lo los mi no o para por puedo que quién se son su sus un una y",
    "fr": "à au aux avec ce combien comment dans de des du elle en est et il je la le les ma mes mon ne on ou "
    "par pas pour pourquoi quand que quel quelle quelles quels qui sa se ses son sont sur un une",
    "it": "a al alla che chi come con cosa da dei del della delle di dove e gli i il in la le lo mio nel nella "
    "non o per perché posso quale quali quando quanti si sono su un una",
    "nl": "aan als bij dat de die dit een en er heeft het hoe hoeveel ik in is kan met mijn naar niet of om op "
    "te van voor waar waarom wanneer was wat welke werd wie wordt zijn",
    "pl": "a co czy dla dlaczego do gdzie i ile jak jaka jaki jakie jest kiedy kto który na nie o od po przez "
    "są się to w z za że",
    "pt": "a ao as com como da das de do dos e em foi meu na não no o onde os ou para por posso qual quando "
    "quantos que quem são se um uma",
    "ru": "а был была были было в во где для до за и из или к как какая какие каким какое какой когда кто ли "
    "на не о от по почему с сколько у что это я",
    "ar": "أن أو أي أين إلى التي الذي على عن في كان كانت كم كيف لا لماذا ما ماذا متى مع من هذا هذه هل هو هي و",
    "fa": "آن آیا از است این با برای به چرا چطور چگونه چه چیست در را کجا که من و یا یک",
    "hi": "और कब कहाँ का कि कितने किस की के कैसे को कौन क्या क्यों गया था थी थे ने पर में यह लिए से है हैं",
}
LANGUAGES = {
    "latin": "en az ca cs da de eo es et eu fi fr ga hu id it lt lv nl no pl pt ro sk sl sr st sv sw tl tr vi".split(),
    "cyrillic": "ru sr bg kk uk".split(),
    "arabic": "ar fa ur".split(),
    "devanagari": "hi ne mr".split(),
}
"""The languages that are told apart in each script. The first is assumed unless another is clearly likelier."""
_DIALECTS = {"hr": "sr", "bs": "sr", "nn": "no", "ms": "id"}
_ENGLISH = frozenset("the and with that this from which you your what how been were would there their".split())
_YIDDISH = re.compile("[װױײ]|א[ַָ].*א[ַָ].*פֿ").search
_SAMPLE, _AT_ONCE = 400, 1000
_CLEAR_LEAD = 8  # In log-likelihood.
_NOT_LETTERS = bytes(code for code in range(128) if not chr(code).isalpha())
_BEYOND_LATIN = re.compile("[^\x00-\u024f\u2000-\u206f]").search


def detect_languages(texts: Sequence[str]) -> list[str | None]:
    """Return each text's language code, or for a script with one main language, the script's name. None is unclear."""
    found, unsure = list[str | None](), defaultdict[tuple[str, int], dict[int, str]](dict)
    for place, text in enumerate(texts):
        sample = text[:_SAMPLE].lower()
        script = "latin" if _is_plainly_latin(sample) else _main_script(sample)
        if script not in LANGUAGES:
            found.append("yi" if _YIDDISH(sample) else script)
        elif script == "latin" and is_plainly_english(sample):
            found.append("en")
        else:
            found.append(None)
            if len(sample) >= 8 and any(map(str.isalpha, sample)):
                unsure[script, place // _AT_ONCE][place] = sample
    for (script, _), samples in unsure.items():
        detector, usual = _detector(script), LANGUAGES[script][0]
        scores = detector.likelihoods(list(samples.values()))
        leads = scores.max(axis=1) - scores[:, np.equal(detector.languages, usual)].max(axis=1)
        for place, best, lead in zip(samples, scores.argmax(axis=1).tolist(), leads.tolist(), strict=True):
            is_clear = lead == 0 or lead > _CLEAR_LEAD
            found[place] = detector.languages[best] if is_clear else None if script == "latin" else usual
    return found


def is_plainly_english(text: str) -> bool:
    """Recognise most English by its commonest words, which spares it the loading and running of the detector."""
    words = text[:_SAMPLE].lower().split()
    return 20 * sum(map(_ENGLISH.__contains__, words)) > len(words)


def differ_in_language(left: str, right: str) -> bool:
    """Whether two languages explain two texts clearly better than any one does. This also works on very short texts."""
    return bool((_shortfalls(left) + _shortfalls(right)).min() > _CLEAR_LEAD)


def stop_words_among(words: Iterable[str]) -> set[str]:
    """Return those of some words that are stop words in the one language that has most of them."""
    folded = {word: fold(word) for word in words}
    return max(({word for word in folded if folded[word] in own} for own in _folded_stop_words()), key=len)


class _Detector:
    """py3langid's model for the languages of one script, run on many texts at once, where py3langid takes one."""

    def __init__(self, script: str) -> None:
        model = _langid()
        languages = [_DIALECTS.get(code, code) for code in model.nb_classes]
        own = np.isin(languages, LANGUAGES[script])
        self.languages: list[str] = np.array(languages)[own].tolist()
        self._weights, self._priors = model.nb_ptc[:, own].astype(np.float32), model.nb_pc[own]
        self._moves, self._rows = np.asarray(model.tk_nextmove), np.asarray(model.tk_row, np.int64) << 8
        self._features = np.asarray(model.tk_output)

    def likelihoods(self, texts: list[str]) -> np.ndarray:
        """Step the model's automaton through all the texts a byte at a time, and score the n-grams that it meets."""
        encoded = [unicodedata.normalize("NFC", text).encode(errors="surrogatepass") for text in texts]
        lengths, grid = np.array(list(map(len, encoded))), np.array(encoded).view(np.uint8).reshape(len(texts), -1)
        states, met = np.zeros(len(texts), np.int64), np.empty(grid.shape[::-1], np.int64)
        for at, column in enumerate(grid.T):
            met[at] = states = self._moves[self._rows[states] + column]
        features = self._features[met.T]
        is_counted = (features >= 0) & (np.arange(grid.shape[1]) < lengths[:, None])
        pairs, counts = np.unique(
            (features + len(self._weights) * np.arange(len(texts))[:, None])[is_counted], return_counts=True
        )
        text, feature = np.divmod(pairs, len(self._weights))
        terms = self._weights[feature] * np.log1p(counts, dtype=np.float32)[:, None]
        having, starts = np.unique(text, return_index=True)
        scores = np.zeros((len(texts), len(self.languages)), np.float32)
        scores[having] = np.add.reduceat(terms, starts) + self._priors
        return scores


_detector = cache(_Detector)


@cache
def _langid() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


@lru_cache(maxsize=200_000)
def _shortfalls(text: str) -> np.ndarray:
    """Return how far each language trails the likeliest, in a byte."""
    scores = np.array([score for _, score in sorted(_langid().rank(text[:1000]))])
    return np.asarray(np.ceil(scores.max() - scores).clip(max=127), np.uint8)


@cache
def _folded_stop_words() -> list[frozenset[str]]:
    return [frozenset(map(fold, words.split())) for words in STOP_WORDS.values()]


def _is_plainly_latin(sample: str) -> bool:
    """Spare most texts the count of every letter's script."""
    plain = sample.encode("ascii", "ignore")
    return 4 * (len(sample) - len(plain)) <= len(plain.translate(None, _NOT_LETTERS)) or not _BEYOND_LATIN(sample)


def _main_script(sample: str) -> str:
    """Text in any script may quote Latin names and code, so a fifth of the letters is enough."""
    scripts = Counter(map(script_of, filter(str.isalpha, sample)))
    letters = scripts.total()
    del scripts["latin"]
    if 5 * scripts.total() <= letters:
        return "latin"
    return "ja" if scripts["hiragana"] or scripts["katakana"] else scripts.most_common(1)[0][0]
