"""Load ready vectors and texts into one engine, and time its searches. `benchmarks.peers` runs this file.

It imports only the engine that it is asked for, so that the peers can have an environment of their own.
Each loader returns its searches by name; a search gives ten ids with their texts.
"""

import json
import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

os.environ |= {"ANONYMIZED_TELEMETRY": "False", "ORT_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}
os.environ["LANCEDB_LOG"] = "error"  # It would log two warnings for every hybrid search.
K = 10


def semsearch(folder):
    from semsearch import Document, Index

    def load(texts, vectors):
        index = Index.create(folder, dimension=vectors.shape[1])
        index.add((Document(str(n), text) for n, text in enumerate(texts)), vectors)
        return {
            "default": lambda _, vector: [(hit.id, hit.text) for hit in index.search(vector=vector, k=K)],
            "hybrid": lambda text, vector: [(hit.id, hit.text) for hit in index.search(text, K, vector=vector)],
        }

    return load


def chroma(folder):
    import chromadb

    def connect():
        return chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))

    def load(texts, vectors):
        client, breadth = connect(), 100
        collection = client.create_collection("bench", configuration={"hnsw": {"space": "ip"}}, embedding_function=None)
        for start in range(0, len(texts), step := client.get_max_batch_size()):
            own = texts[start : start + step]
            collection.add([str(start + n) for n in range(len(own))], vectors[start : start + step], documents=own)

        def search(ef, _, vector):
            nonlocal client, collection, breadth
            if ef != breadth:  # It takes effect only in a new client.
                collection.modify(configuration={"hnsw": {"ef_search": (breadth := ef)}})
                client.close()
                collection = (client := connect()).get_collection("bench", embedding_function=None)
            found = collection.query(vector, n_results=K, include=["documents", "distances"])
            return list(zip(found["ids"][0], found["documents"][0], strict=True))

        return {"default": partial(search, 100), **{f"ef {ef}": partial(search, ef) for ef in (400, 800, 1600)}}

    return load


def lancedb(folder):
    import lancedb
    import pyarrow
    from lancedb.index import FTS, IvfPq

    def load(texts, vectors):
        column = pyarrow.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        rows = pyarrow.table({"id": [str(n) for n in range(len(texts))], "text": texts, "vector": column})
        table = lancedb.connect(folder).create_table("bench", rows)
        table.create_index("vector", config=IvfPq(distance_type="cosine"))
        table.create_index("text", config=FTS())

        def rows_of(query):
            found = query.limit(K).to_arrow()
            return list(zip(found["id"].to_pylist(), found["text"].to_pylist(), strict=True))

        def dense(tune):
            return lambda _, vector: rows_of(tune(table.search(vector).select(["id", "text", "_distance"])))

        def hybrid(tune):
            def search(text, vector):
                return rows_of(tune(table.search(query_type="hybrid").vector(vector).text(text).select(["id", "text"])))

            return search

        tunings = {
            f"refine {factor}, {probes} probes": lambda query, f=factor, p=probes: query.refine_factor(f).nprobes(p)
            for factor, probes in ((10, 20), (20, 20), (40, 40))
        }
        return {
            "default": dense(lambda query: query),
            **{name: dense(tune) for name, tune in tunings.items()},
            "hybrid": hybrid(lambda query: query),
            **{f"hybrid, {name}": hybrid(tune) for name, tune in tunings.items()},
        }

    return load


def txtai(folder):
    from txtai import Embeddings

    def load(texts, vectors):
        known = dict(zip(texts, vectors, strict=True))
        engine = Embeddings(
            method="external", transform=lambda batch: np.array([known[t] for t in batch]), content=True
        )
        engine.index((str(n), text, None) for n, text in enumerate(texts))
        engine.save(folder)

        def search(text, vector):
            known[text] = vector
            return [(hit["id"], hit["text"]) for hit in engine.search(text, K)]

        return {"default": search}

    return load


def measure(engine, corpus, queries, folder):
    texts, vectors = json.loads(Path(f"{corpus}.json").read_bytes()), np.load(f"{corpus}.npy")
    asked = list(zip(json.loads(Path(f"{queries}.json").read_bytes()), np.load(f"{queries}.npy"), strict=True))
    load, started = engine(folder), time.perf_counter()
    searches = load(texts, vectors)
    searches["default"](*asked[0])
    result = {"load": time.perf_counter() - started, "searches": {}}
    for name, search in searches.items():
        for query in asked[:50]:
            search(*query)
        times, ids = [], []
        for query in asked:
            started = time.perf_counter()
            hits = search(*query)
            times.append(time.perf_counter() - started)
            ids.append([int(id) for id, _ in hits])
        result["searches"][name] = {"ms": [1000 * seconds for seconds in times], "ids": ids}
    return result


if __name__ == "__main__":
    engines = {engine.__name__: engine for engine in (semsearch, chroma, lancedb, txtai)}
    Path(sys.argv[5]).write_text(json.dumps(measure(engines[sys.argv[1]], *sys.argv[2:5])))
