"""Turn pairs that are labelled 1 or 0 into triplets: each match gets the best keyword match that is not one.

python examples/mine_triplets.py pairs.csv > triplets.jsonl
"""

import csv
import json
import sys
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from semsearch import Index


def triplets(rows):
    """Each match makes two, one from either side. Matches of matches count as matches.

    A match that nobody has labelled can still end up as a negative.
    """
    matches = [(row["sentence1"], row["sentence2"]) for row in rows if row["label"] == "1"]
    matches += [(other, one) for one, other in matches]
    texts = list(dict.fromkeys(row[side] for row in rows for side in ("sentence1", "sentence2")))
    groups = DisjointSet(texts)
    for pair in matches:
        groups.merge(*pair)
    with Index.create(":memory:", dimension=1) as index:  # Only its keywords are searched.
        index.add(texts, [[1]] * len(texts))
        results = index.search_many([anchor for anchor, _ in matches], 20, mode="keyword")
    for (anchor, positive), hits in zip(matches, results, strict=True):
        if negative := next((hit.text for hit in hits if not groups.connected(anchor, hit.text)), None):
            yield {"anchor": anchor, "positive": positive, "negative": negative}


if __name__ == "__main__":
    with Path(sys.argv[1]).open(encoding="utf-8-sig", newline="") as file:
        for row in triplets(list(csv.DictReader(file))):
            print(json.dumps(row))
