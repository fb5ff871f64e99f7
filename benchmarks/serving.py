"""The HTTP API beside `index.search` in process, and then under 16 clients while another process indexes."""

import http.client
import itertools
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from urllib.parse import urlencode

import numpy as np

from benchmarks.common import Setup, print_header, print_row, read_jsonl, run, status_gigabytes, timed
from benchmarks.corpora import sentences, write_table
from semsearch import Document, Index

CLIENTS = 16
COMMAND = [sys.executable, "-m", "semsearch"]


def ask(connection, text):
    connection.request("GET", f"/api/search?{urlencode({'q': text})}")
    answer = connection.getresponse()
    return len(json.loads(answer.read()).get("hits", ())) == 10 and answer.status == 200


def one_client(path, address, queries):
    connection = http.client.HTTPConnection(address)
    with Index.open(path) as index:
        times = [(timed(index.search, text)[1], timed(ask, connection, text)[1]) for text in queries]
        size = len(index)
    direct, served = map(median, zip(*times[len(times) // 10 :], strict=True))
    print_header("one client", "in process, median ms", "over HTTP", "ratio")
    print_row(f"{size:,} passages", f"{direct:.2f}", f"{served:.2f}", f"{served / direct:.2f}x")


def many_clients(path, address, queries, server, table, seconds):
    def client(first):
        connection, texts = (
            http.client.HTTPConnection(address),
            itertools.cycle(queries[first * len(queries) // CLIENTS :]),
        )
        return [timed(ask, connection, text) for text in itertools.takewhile(lambda _: time.monotonic() < end, texts)]

    print_header("seconds", "passages", "the server's own memory, GB", "with mapped files")
    with (
        subprocess.Popen([*COMMAND, "index", table, "--index", path]) as writer,
        ThreadPoolExecutor(CLIENTS) as threads,
        Index.open(path) as index,
    ):
        end = time.monotonic() + seconds
        running = threads.map(client, range(CLIENTS))
        for step in range(1, 9):
            time.sleep(seconds / 8)
            print_row(
                round(step * seconds / 8),
                f"{len(index):,}",
                *(status_gigabytes(key, server.pid) for key in ("RssAnon", "VmRSS")),
            )
        assert writer.poll() in (None, 0), "the other process failed"
        writer.kill()
        rights, times = zip(*itertools.chain.from_iterable(running), strict=True)
    print_header("clients", "requests", "errors", "median ms", "99th percentile")
    print_row(CLIENTS, f"{len(times):,}", rights.count(False), *(f"{t:.0f}" for t in np.percentile(times, [50, 99])))


def serving(setup: Setup) -> None:
    texts, folder, more = sentences(setup), setup.work / "served", setup.work / "more.jsonl"
    asked = [row["text"] for row in read_jsonl(setup.data / "xquad" / "en" / "queries.jsonl")[:550]]
    shutil.rmtree(folder, ignore_errors=True)
    with Index.create(folder, setup.search_model) as built:
        built.add(Document(f"s{number}", text) for number, text in enumerate(texts[: len(texts) // 2]))
    write_table(more, texts[len(texts) // 2 :])
    with subprocess.Popen(
        [*COMMAND, "serve", "--port", "0", "--index", folder], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            address = server.stderr.readline().rpartition("//")[2].strip()
            one_client(folder, address, asked)
            many_clients(folder, address, asked, server, more, setup.size(120, least=1))
        finally:
            server.terminate()


if __name__ == "__main__":
    run(__doc__, serving)
