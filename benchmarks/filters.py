"""What the first use of a broad filter adds to a search, beside fetching its rows from an indexed SQLite column."""

import sqlite3
import tempfile
from datetime import datetime, timedelta

import numpy as np

from benchmarks.common import Setup, print_header, print_row, run, timed
from semsearch import Document, Index

FILTERS = [
    ({"where": "lang=en"}, "lang = 'en'"),
    ({"where": "lang!=de"}, "lang != 'de'"),
    ({"where": "price>100"}, "price > 100"),
    ({"where": "time>=2020-02-01"}, "time >= '2020-02-01'"),
    ({"path": "docs/*"}, "id GLOB 'docs/*'"),
]


def filters(setup: Setup) -> None:
    count, rng = setup.size(200_000), np.random.default_rng(0)
    times = (datetime(2020, 1, 1) + timedelta(minutes=int(n)) for n in rng.integers(10**6, size=count))
    rows = [
        (f"{'docs' if n % 10 else 'mail'}/{n}", "en" if n % 5 else "de", round(rng.uniform(0, 1000), 2), f"{moment}")
        for n, moment in enumerate(times)
    ]
    db = sqlite3.connect(":memory:")
    db.execute("CREATE TABLE t (id, lang, price, time)")
    db.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", rows)
    for column in ("id", "lang", "price", "time"):
        db.execute(f"CREATE INDEX by_{column} ON t ({column})")
    vectors = rng.normal(size=(count, 64))
    with tempfile.TemporaryDirectory() as folder:
        with Index.create(folder, dimension=64) as index:
            index.add((Document(id, "", {"lang": a, "price": f"${b}", "time": c}) for id, a, b, c in rows), vectors)
        print_header("Filter", "passing", "SQLite, ms", "first use, ms", "ratio", "later searches, ms")
        for own, sql in FILTERS:
            cursor = db.execute(f"SELECT rowid FROM t WHERE {sql}")
            theirs = timed(cursor.fetchall)[1]
            with Index.open(folder) as index:
                index.search(vector=vectors[0])
                first, later = (timed(index.search, vector=vector, **own)[1] for vector in vectors[1:3])
            passing = db.execute(f"SELECT count(*) FROM t WHERE {sql}").fetchone()[0]
            print_row(*own.values(), passing, f"{theirs:.0f}", f"{first:.0f}", f"{theirs / first:.1f}x", f"{later:.1f}")


if __name__ == "__main__":
    run(__doc__, filters)
