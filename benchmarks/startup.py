"""The time of whole processes, beside a script that answers a query with sentence-transformers and FAISS."""

import os
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.common import Setup, median_seconds, print_header, print_row, run
from semsearch import Index

QUERY = "Wie sichere ich eine Datenbank im laufenden Betrieb?"
PEER = """
import sys, faiss, torch
from sentence_transformers import SentenceTransformer
model = SentenceTransformer(sys.argv[1], model_kwargs={"dtype": torch.float32}, local_files_only=True)
print(faiss.read_index(sys.argv[2]).search(model.encode([sys.argv[3]]), 10))
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True)


def model_libraries(arguments):
    imports = python("-X", "importtime", *arguments).stderr
    return [name for name in ("torch", "onnxruntime", "tokenizers") if re.search(rf"\| +{name}\b", imports)]


def startup(setup: Setup) -> None:
    documents = setup.data / "docs-folder" / "documents"
    with tempfile.TemporaryDirectory() as folder:
        with Index.create(folder, setup.search_model) as index:
            index.sync(documents)
        os.environ["SEMSEARCH_INDEX"] = folder
        commands = {
            "the peer's script": ["-c", PEER, setup.search_model, str(next(Path(folder).glob("*.faiss"))), QUERY],
            "`query`": ["-m", "semsearch", "query", QUERY],
            "`query --mode keyword`": ["-m", "semsearch", "query", "online backup", "--mode", "keyword"],
            "`index`, with no change": ["-m", "semsearch", "index"],
            "`info`": ["-m", "semsearch", "info"],
            "`--help`": ["-m", "semsearch", "--help"],
        }
        loaded = [model_libraries(command) for command in commands.values()]
        seconds = median_seconds([partial(python, *command) for command in commands.values()], setup.size(5, least=1))
    print_header("whole process", "seconds", "times faster than the peer", "model libraries imported")
    for name, took, libraries in zip(commands, seconds, loaded, strict=True):
        print_row(name, f"{took:.2f}", f"{seconds[0] / took:.1f}", ", ".join(libraries) or "none")


if __name__ == "__main__":
    run(__doc__, startup)
