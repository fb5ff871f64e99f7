"""Every benchmark runs to its end, on a tiny input."""

import ast
import json
import shutil
import subprocess
import sys

import pytest

from tests.helpers import HANDBOOK, ROOT, filler, write

BENCHMARKS = sorted(path.stem for path in ROOT.glob("benchmarks/*.py") if "__main__" in path.read_text())
OPTIONS = {
    "adapting": ["--sets", "cisi"],
    "relevance": ["--reranker", "cross-encoder/ms-marco-MiniLM-L6-v2"],
    "gpu": ["--device", "cpu"],
    "recipes": ["--only", "duplicates", "negation"],  # Each part waits for an ONNX export.
    "sizes": ["--files", "a.md", "a.docx", "a.pdf", "a.xlsx"],
}
LAST_ROW = {
    "ablation": "SciFact under MiniLM",
    "adapting": "cisi",
    "relevance": "XQuAD's English",
    "calls": "of all",
    "encoding": "sentences",
    "filters": "docs/*",
    "gate": "inverted",
    "gpu": "passages a second, in a whole",
    "host": "ModernBERT",
    "indexing": "files",
    "mining": "BUCC de-en",
    "mining_scale": "| 200 |",
    "peers": "| 1,000 |",
    "readers": "| all |",
    "recipes": "English STS",
    "retrieval": "first 256 tokens",
    "serving": "| 16 |",
    "shards": "round 4",
    "sizes": "a.xlsx",
    "soak": "change model",
    "startup": "--help",
    "training": "hybrid nDCG@10",
    "training_speed": "frozen word embeddings",
}


@pytest.fixture(scope="module")
def tiny_data(tmp_path_factory):
    """The layout that docs/performance.md describes, filled with made-up sentences."""

    def table(header, *more, mark=",", count=80):
        """Each row has two sentences, which in every other row are the same but for their case."""
        seed = len(files)
        pairs = enumerate(zip(filler(count, seed), filler(count, seed + 1000), strict=True))
        rows = ([one, one.upper() if n % 2 else other, *(cell(n) for cell in more)] for n, (one, other) in pairs)
        return "\n".join(map(mark.join, [header.split(), *rows]))

    files = {}
    for name in ("scifact", "cranfield", "cisi", *(f"xquad/{code}" for code in "en de es zh ru hi ar th".split())):
        texts = [filler(6, seed) for seed in range(60)]
        corpus = ({"_id": f"d{n}", "title": "Minutes", "text": " ".join(own)} for n, own in enumerate(texts))
        queries = ({"_id": f"q{n}", "text": own[0]} for n, own in enumerate(texts))
        for kind, rows in (("corpus", corpus), ("queries", queries)):
            files[f"{name}/{kind}.jsonl"] = "\n".join(map(json.dumps, rows))
        for split, numbers in (("train", range(30)), ("test", range(30, 60))):
            files[f"{name}/qrels/{split}.tsv"] = "query-id\tcorpus-id\tscore\n" + "".join(
                f"q{n}\td{n}\t1\n" for n in numbers
            )
    for split in ("train", "dev", "test"):
        for code in "en de es fr it nl pl pt ru zh".split():
            files[f"stsb/{code}/{split}.csv"] = table(
                "sentence1 sentence2 score", lambda n: str(n % 2 * 3 + n % 3), count=80 if code == "de" else 8
            )
        for name in ("quora", "paws"):
            files[f"{name}/{split}.csv"] = table("sentence1 sentence2 label", lambda n: str(n % 2))
    for (
        name
    ) in "paws/train paws/test snli-cad/train snli-cad/test semantoneg/test-negation semantoneg/test-antonym".split():
        files[f"triplets/{name}.csv"] = table("anchor positive negative", lambda n: f"Nothing happened on day {n}.")
    for name in "tatoeba-manythings parsinlu-qqp-dev parsinlu-mizan-dev ntrex tico19".split():
        files[f"parallel-en-fa/{name}.tsv"] = table("eng pes", mark="\t", count=20)
    files["questions/cisi.tsv"] = "id\tquestion\n" + "".join(f"d{n}\tWhat of day {n}?\n" for n in range(60))
    files["tatoeba/eng-pes.tsv"] = table("eng pes", mark="\t")
    files["quora/triplets-heldout.csv"] = files["triplets/paws/test.csv"]
    files["parallel-en-fa/tatoeba-manythings.tsv"] += "".join(
        f"\nRoom {n} is cold.\tاتاق {n} سرد است" for n in range(9)
    )
    for seed, code in enumerate(("de", "zh")):
        for side in (code, "en"):
            lines = (f"{side}-{n}\t{text}\n" for n, text in enumerate(filler(80, seed)))
            files[f"bucc2018-sample/{code}-en/{side}.tsv"] = "id\ttext\n" + "".join(lines)
        files[f"bucc2018-sample/{code}-en/gold.tsv"] = "left\tright\n" + "".join(
            f"{code}-{n}\ten-{n}\n" for n in range(80)
        )
    folder = write(tmp_path_factory.mktemp("data"), files)
    shutil.copytree(HANDBOOK, folder / "docs-folder" / "documents")
    return folder


@pytest.mark.parametrize("name", sorted({*BENCHMARKS} - {"engines"}))  # `peers` runs that one.
def test_a_benchmark_prints_its_last_row(name, tiny_data, other_tiny_model):
    options = ["--model", other_tiny_model, "--scale", "0.001", *OPTIONS.get(name, [])]
    command = [sys.executable, "-m", f"benchmarks.{name}", tiny_data, *options]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", timeout=600)
    assert result.returncode == 0, result.stderr
    assert LAST_ROW[name] in [line for line in result.stdout.splitlines() if line.startswith("|")][-1]


def test_only_the_ablation_reaches_past_the_public_names():
    def imports_internals(path):
        nodes = ast.walk(ast.parse(path.read_bytes()))
        return any(isinstance(node, ast.ImportFrom) and node.module.startswith("semsearch.") for node in nodes)

    assert [path.stem for path in ROOT.glob("benchmarks/*.py") if imports_internals(path)] == ["ablation"]
