"""Retrieval for a language model: print a prompt that holds the best passages, for any model to answer.

python examples/prompt.py "Wie viele Urlaubstage habe ich?"
"""

import sys
from pathlib import Path

from semsearch import Index

question = " ".join(sys.argv[1:]) or "Who pays for the hotel?"

with Index.create("indexes/handbook", exist_ok=True) as index:
    index.sync(Path(__file__).parent / "handbook")
    hits = index.search(question, k=4, per_document=2)

print("Answer from the sources below, and cite them by number. If they do not hold the answer, say so.\n")
for number, hit in enumerate(hits, 1):
    place = f", line {hit.line}" if hit.line else f", page {hit.page}" if hit.page else ""
    print(f"[{number}] {hit.id}{place}\n{hit.text}\n")
print(f"Question: {question}")
