"""The whole loop: index, evaluate, train, evaluate, and index again.

python examples/loop.py [BASE_MODEL]
"""

import csv
import random
import sys
import tempfile
from pathlib import Path

from semsearch import Index, evaluate, train

EXAMPLES = Path(__file__).parent
QUESTION = "Who runs Walrus?"  # Only the training rows know that Walrus keeps the backups.
base = sys.argv[1] if sys.argv[1:] else "ibm-granite/granite-embedding-107m-multilingual"

with (EXAMPLES / "training" / "helpdesk.csv").open(encoding="utf-8") as file:
    rows = list(csv.DictReader(file))
random.Random(0).shuffle(rows)
test, rest = rows[:20], rows[20:]


def report(when: str, index: Index, model: str | Path) -> None:
    score = evaluate(test, model=model)[0].metrics["mrr@10"]
    print(f"{when}: mrr@10 {score:.3f}, and {QUESTION!r} finds {index.search(QUESTION)[0].id}")


with tempfile.TemporaryDirectory() as folder, Index.create(folder, base) as index:
    index.sync(EXAMPLES / "handbook")
    report("Before", index, base)
    result = train(rest, model=base, out="models/loop", force=True)
    if not result.saved:
        sys.exit(f"No better model: {result.reason}.")
    index.sync(model=result.path)
    report("After", index, result.path)
