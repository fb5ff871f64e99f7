"""The HTTP API beside `index.search` in process, and then under 16 clients while another process indexes."""

import http.client
import itertools
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

import numpy as np

from benchmarks.common import parser, print_header, print_row, read_jsonl, status_gigabytes
from benchmarks.peers import give_model
from benchmarks.sentences import sentences, vectors_file
from semsearch import Document, Index

PASSAGES, CLIENTS, SECONDS = 100_000, 16, 120
COMMAND = [sys.executable, "-m", "semsearch"]


def ask(connection, text):
    connection.request("GET", f"/api/search?{urlencode({'q': text})}")
    answer = connection.getresponse()
    return len(json.loads(answer.read()).get("hits", ())) == 10 and answer.status == 200


def timed(job, *arguments):
    started = time.perf_counter()
    return job(*arguments), 1000 * (time.perf_counter() - started)


def one_client(path, address, queries):
    connection = http.client.HTTPConnection(address)
    with Index.open(path) as index:
        times = [(timed(index.search, text)[1], timed(ask, connection, text)[1]) for text in queries]
    direct, served = map(median, zip(*times[50:], strict=True))
    print_header("one client", "in process, median ms", "over HTTP", "ratio")
    print_row(f"{PASSAGES:,} passages", f"{direct:.2f}", f"{served:.2f}", f"{served / direct:.2f}x")


def many_clients(path, address, queries, server, table):
    def client(first):
        connection, texts = http.client.HTTPConnection(address), itertools.cycle(queries[25 * first :])
        return [timed(ask, connection, text) for text in itertools.takewhile(lambda _: time.monotonic() < end, texts)]

    print_header("seconds", "passages", "the server's own memory, GB", "with mapped files")
    with (
        subprocess.Popen([*COMMAND, "index", table, "--index", path]) as writer,
        ThreadPoolExecutor(CLIENTS) as threads,
        Index.open(path) as index,
    ):
        end = time.monotonic() + SECONDS
        running = threads.map(client, range(CLIENTS))
        for second in range(15, SECONDS + 1, 15):
            time.sleep(15)
            print_row(second, f"{len(index):,}", *(status_gigabytes(key, server.pid) for key in ("RssAnon", "VmRSS")))
        assert writer.poll() is None, "the other process stopped early"
        writer.kill()
        rights, times = zip(*itertools.chain.from_iterable(running), strict=True)
    print_header("clients", "requests", "errors", "median ms", "99th percentile")
    print_row(CLIENTS, f"{len(times):,}", rights.count(False), *(f"{t:.0f}" for t in np.percentile(times, [50, 99])))


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--work", type=Path, help="keep the vectors in this folder, for the next run")
    arguments = options.parse_args()
    texts = sentences(arguments.data)
    asked = [row["text"] for row in read_jsonl(arguments.data / "xquad" / "en" / "queries.jsonl")[:550]]
    with tempfile.TemporaryDirectory() as scratch:
        vectors = np.load(vectors_file(arguments.data, arguments.work or Path(scratch)))[:PASSAGES]
        with Index.create(folder := Path(scratch, "index"), dimension=vectors.shape[1]) as built:
            built.add((Document(str(number), text) for number, text in enumerate(texts[:PASSAGES])), vectors)
        give_model(folder)
        (more := Path(scratch, "more.jsonl")).write_text("\n".join(json.dumps({"text": t}) for t in texts[PASSAGES:]))
        serve = [*COMMAND, "serve", "--port", "0", "--index", folder]
        with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as process:
            try:
                where = process.stderr.readline().rpartition("//")[2].strip()
                one_client(folder, where, asked)
                many_clients(folder, where, asked, process, more)
            finally:
                process.terminate()
