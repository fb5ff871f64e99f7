"""Mining quality with default settings: duplicates in PAWS and Quora, and translations in BUCC."""

import numpy as np

from benchmarks.common import parser, print_header, print_row
from semsearch import align
from semsearch.encoding import JUDGE_MODEL, SENTENCE_MODEL
from semsearch.mining.duplicates import sift
from semsearch.mining.guard import objections
from semsearch.mining.items import read_items
from semsearch.mining.space import Space
from semsearch.mining.thresholds import duplicate_threshold
from semsearch.sources.tables import read_tables

PAWS_TUNED_ON = 3000


class EmbeddedOnce(Space):
    """Embeds all the texts in one go, not two at a time."""

    def remember(self, texts):
        self.known = dict(zip(texts, self.exact(texts), strict=True))

    def vectors(self, items, rows):
        return np.array([self.known[items.texts[row]] for row in rows])


def duplicates(data):
    """Each pair is deduplicated on its own, as the labels say nothing about texts of different pairs."""
    space = EmbeddedOnce(SENTENCE_MODEL, {})
    threshold, judge = duplicate_threshold(space.spread), space.judge(JUDGE_MODEL)
    print_header(
        "dedup", "pairs", "duplicates removed", "others removed", "precision", "duplicates removed or in review"
    )
    for name, skipped in (("paws/dev.csv", PAWS_TUNED_ON), ("quora/test.csv", 0)):
        rows = list(read_tables(data / name)[0].rows)[skipped:]
        pairs = [read_items([row["sentence1"], row["sentence2"]], "text") for row in rows]
        space.remember(list({text for pair in pairs for text in pair.texts}))
        close = [tuple(pair.texts) for pair in pairs if np.dot(*map(space.known.get, pair.texts)) >= threshold]
        objections(close, judge)  # All at once, which is faster.
        status = np.array([sift(space, judge, threshold, pair)[1].status for pair in pairs])
        same, removed = np.array([row["label"] == "1" for row in rows]), status == "removed"
        shares = removed[same], removed[~same], same[removed], status[same] != "kept"
        print_row(name, len(rows), *(float(share.mean()) for share in shares))


def f1(found, gold):
    return 2 * len(found & gold) / (len(found) + len(gold))


def translations(data):
    print_header("align", "precision", "recall", "F1", "F1 on the untuned half")
    for language in ("zh", "de"):
        folder = data / "bucc2018-sample" / f"{language}-en"
        gold = {tuple(row.values()) for row in read_tables(folder / "gold.tsv")[0].rows}
        found = {(pair.left_id, pair.right_id) for pair in align(folder / f"{language}.tsv", folder / "en.tsv")}
        right = len(found & gold)
        untuned = ({pair for pair in pairs if int(pair[0][-1]) % 2 == 0} for pairs in (found, gold))
        print_row(f"BUCC {language}-en", right / len(found), right / len(gold), f1(found, gold), f1(*untuned))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (duplicates, translations)}
    options = parser(__doc__)
    options.add_argument("--only", choices=parts)
    arguments = options.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.data)
