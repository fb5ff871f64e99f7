"""Training speed, memory and quality beside the stock sentence-transformers trainer, each in a process of its own."""

import csv
import random
import tempfile
import time

import numpy as np

import semsearch
from benchmarks.common import in_own_process, parser, print_header, print_row, status_gigabytes
from semsearch.encoding import SENTENCE_MODEL

BATCH_SIZE, RATE = 16, 2e-5


def stock(rows, dev, folder):
    from datasets import Dataset
    from sentence_transformers import SentenceTransformer, SentenceTransformerTrainer
    from sentence_transformers import SentenceTransformerTrainingArguments as Arguments
    from sentence_transformers.sentence_transformer.losses import CoSENTLoss

    model = SentenceTransformer(SENTENCE_MODEL)
    arguments = Arguments(
        folder,
        num_train_epochs=1,
        per_device_train_batch_size=BATCH_SIZE,
        learning_rate=RATE,
        warmup_steps=0.1,
        save_strategy="no",
        disable_tqdm=True,
    )
    SentenceTransformerTrainer(model, arguments, Dataset.from_list(rows), loss=CoSENTLoss(model)).train()
    return model


def ours(rows, dev, folder):
    from sentence_transformers import SentenceTransformer

    result = semsearch.train(rows, eval=dev, out=f"{folder}/model", epochs=1, batch_size=BATCH_SIZE, lr=RATE)
    return SentenceTransformer(str(result.path))


def measure(trainer, rows, dev, test):
    """Time the optimiser's steps. The longest gap is left out on both sides: in ours it is an evaluation."""
    from sentence_transformers.sentence_transformer.evaluation import EmbeddingSimilarityEvaluator
    from torch.optim.optimizer import register_optimizer_step_post_hook

    times = []
    register_optimizer_step_post_hook(lambda *_: times.append(time.perf_counter()))
    with tempfile.TemporaryDirectory() as folder:
        model = trainer(rows, dev, folder)
        peak = status_gigabytes()
        metrics = EmbeddingSimilarityEvaluator(*zip(*(row.values() for row in test), strict=True))(model)
    return BATCH_SIZE / np.sort(np.diff(times))[:-1].mean(), peak, metrics["spearman_cosine"]


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return [row | {"score": float(row["score"]) / 5} for row in csv.DictReader(file)]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=1120)
    arguments = options.parse_args()
    train, dev, test = (read(arguments.data / "stsb" / "de" / f"{split}.csv") for split in ("train", "dev", "test"))
    sample = random.Random(0).sample(train, arguments.rows)
    results = {}
    for name, trainer in (("the stock trainer", stock), ("semsearch", ours)):
        results[name] = in_own_process(measure, trainer, sample, dev[::2], test)[0]
    print_header("German STS, CoSENT, batch 16", "pairs a second", "ratio", "peak GB", "test Spearman")
    for name, (rate, peak, spearman) in results.items():
        print_row(name, f"{rate:.1f}", f"{rate / results['the stock trainer'][0]:.2f}x", f"{peak:.1f}", spearman)
