"""The GPU benchmark runs, small and on the CPU."""

import json
import subprocess
import sys

from tests.helpers import ROOT, filler, write


def test_the_gpu_benchmark_prints_every_row(tiny_model, tmp_path):
    abstracts = "\n".join(json.dumps({"text": " ".join(filler(6, seed))}) for seed in range(30))
    pairs = "\n".join(["sentence1,sentence2", *(",".join(filler(2, seed)) for seed in range(30))])
    data = write(tmp_path, {"scifact/corpus.jsonl": abstracts, "quora/train.csv": pairs})
    options = ["--model", tiny_model, "--device", "cpu", "--scale", "0.0001"]
    command = [sys.executable, "-m", "benchmarks.gpu", data, *options]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", timeout=600)
    assert result.returncode == 0, result.stderr
    jobs = [line.split()[1:3] for line in result.stdout.splitlines() if line.endswith("x |")]
    assert [" ".join(job) for job in jobs] == [
        *("passages encoded", "sentences encoded", "pairs trained"),
        *("dense queries", "the same;", "passages a"),
    ]
