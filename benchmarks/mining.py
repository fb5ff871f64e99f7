"""Mining quality with default settings: duplicates in PAWS and Quora, and translations in BUCC."""

import numpy as np

from benchmarks.common import Setup, print_header, print_row, read_rows, run
from semsearch import align, dedup

PAWS_TUNED_ON = 3000


def duplicates(setup: Setup) -> None:
    """The labels say nothing about texts of different pairs. A column with the pair's number keeps those apart."""
    print_header("dedup", "pairs", "duplicates removed", "others removed", "precision")
    for name, skipped in (("paws/dev.csv", setup.size(PAWS_TUNED_ON, least=0)), ("quora/test.csv", 0)):
        rows = read_rows(setup.data / name)[skipped:]
        items = [{"text": row[side], "pair": n} for n, row in enumerate(rows) for side in ("sentence1", "sentence2")]
        removed = np.array([each.status == "removed" for each in dedup(items, model=setup.model)[1::2]])
        same = np.array([row["label"] == "1" for row in rows])
        print_row(name, len(rows), *(float(share.mean()) for share in (removed[same], removed[~same], same[removed])))


def f1(found, gold):
    return 2 * len(found & gold) / (len(found) + len(gold))


def translations(setup: Setup) -> None:
    print_header("align", "precision", "recall", "F1", "F1 on the untuned half")
    for language in ("zh", "de"):
        folder = setup.data / "bucc2018-sample" / f"{language}-en"
        gold = {tuple(row.values()) for row in read_rows(folder / "gold.tsv")}
        pairs = align(folder / f"{language}.tsv", folder / "en.tsv", model=setup.model)
        found = {(pair.left_id, pair.right_id) for pair in pairs}
        right = len(found & gold)
        untuned = ({pair for pair in own if int(pair[0][-1]) % 2 == 0} for own in (found, gold))
        print_row(f"BUCC {language}-en", right / max(1, len(found)), right / len(gold), f1(found, gold), f1(*untuned))


if __name__ == "__main__":
    run(__doc__, duplicates, translations)
