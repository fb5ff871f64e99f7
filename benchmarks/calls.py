"""The library's small calls beside Chroma's, in a small and a large index of ready vectors."""

import json
import subprocess
import sys
import tempfile
from statistics import median

import numpy as np

from benchmarks.common import Setup, print_header, print_row, run, timed

DIMENSION, TENANT = 384, 10  # A tenant has this many documents.


def semsearch(folder):
    from semsearch import Document, Index

    index = Index.create(folder, dimension=DIMENSION)
    return {
        "load": lambda ids, texts, metadatas, vectors: index.add(map(Document, ids, texts, metadatas), vectors),
        "update": index.update,
        "remove": lambda where: index.remove(where=where),
        "in": index.__contains__,
        "documents": lambda where: list(index.documents(where)),
        "passages": lambda where: list(index.passages(where)),
        "all": lambda: sum(1 for _ in index.documents()),
        "search": lambda vector: index.search(vector=vector),
    }


def chroma(folder):
    import chromadb

    client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
    own = client.create_collection("bench", configuration={"hnsw": {"space": "ip"}}, embedding_function=None)

    def load(ids, texts, metadatas, vectors):
        for part in (slice(start, start + 5000) for start in range(0, len(ids), 5000)):
            own.upsert(ids[part], vectors[part], metadatas[part], texts[part])

    return {
        "load": load,
        "update": lambda id, metadata: own.update([id], metadatas=[metadata]),
        "remove": lambda where: own.delete(where=where),
        "in": lambda id: own.get([id], include=[])["ids"],
        "documents": lambda where: own.get(where=where),
        "passages": lambda where: own.get(where=where, include=["documents", "embeddings"]),
        "all": lambda: sum(len(own.get(limit=20_000, offset=at)["ids"]) for at in range(0, own.count(), 20_000)),
        "search": lambda vector: own.query(vector),
    }


def measure(engine, size, rounds):
    """Return each call's median milliseconds. The vectors lie in 24 dimensions, as sentences' nearly do."""
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(size + 2 * rounds, 24)) @ rng.normal(size=(24, DIMENSION))).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    def rows(start, count):
        numbers = range(start, start + count)
        texts = [f"Ticket {n}: I was charged twice for order {n * 7 % 1000}, and want a refund." for n in numbers]
        return list(map(str, numbers)), texts, [{"tenant": f"t{n // TENANT}"} for n in numbers], vectors[numbers]

    with tempfile.TemporaryDirectory() as folder:
        calls = engine(folder)
        calls["load"](*rows(0, size))
        jobs = {
            "`add` of one document": lambda n: calls["load"](*rows(size + n, 1)),
            "the same, and then a search": lambda n: (
                calls["load"](*rows(size + rounds + n, 1)),
                calls["search"](vectors[n]),
            ),
            "`in`": lambda n: calls["in"](str(n)),
            "`documents(where)`, of 10": lambda n: calls["documents"]({"tenant": f"t{n}"}),
            "`passages(where)`, of 10": lambda n: calls["passages"]({"tenant": f"t{n}"}),
            "`update`": lambda n: calls["update"](str(size - 1 - n), {"tenant": "moved"}),
            "`remove(where)`, of 10": lambda n: calls["remove"]({"tenant": f"t{n}"}),
        }
        found = {name: median(timed(job, n)[1] for n in range(rounds)) for name, job in jobs.items()}
        return found | {"`documents()`, of all": timed(calls["all"])[1]}


def calls(setup: Setup) -> None:
    def in_process(python, engine, size):
        code = (
            f"from benchmarks.calls import *; print(json.dumps(measure({engine}, {size}, {setup.size(60, least=2)})))"
        )
        return json.loads(subprocess.check_output([python, "-c", code]))

    print_header("documents", "call", "median ms", "Chroma's", "ratio")
    for size in (setup.size(2000), setup.size(200_000)):
        theirs = in_process(setup.extra.python, "chroma", size) if setup.extra.python else {}
        for name, ms in in_process(sys.executable, "semsearch", size).items():
            peer = [f"{theirs[name]:.2f}", f"{theirs[name] / ms:.1f}x"] if theirs else ["", ""]
            print_row(f"{size:,}", name, f"{ms:.2f}", *peer)


if __name__ == "__main__":
    run(__doc__, calls, python={"help": "one that has benchmarks/peers.txt installed; without it, no peer"})
