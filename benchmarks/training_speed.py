"""Training speed, memory and quality beside the stock sentence-transformers trainer, each in a process of its own."""

import random
import tempfile
import time
from functools import partial

import numpy as np

import semsearch
from benchmarks.common import Setup, in_own_process, print_header, print_row, read_rows, run, status_gigabytes

BATCH_SIZE, RATE = 16, 2e-5


def stock(base, rows, dev, folder, like_ours=False):
    """`like_ours` gives it the two savings that semsearch makes by default: no dropout, and frozen word embeddings."""
    from datasets import Dataset
    from sentence_transformers import SentenceTransformer, SentenceTransformerTrainer
    from sentence_transformers import SentenceTransformerTrainingArguments as Arguments
    from sentence_transformers.sentence_transformer.losses import CoSENTLoss

    no_dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    model = SentenceTransformer(base, config_kwargs=no_dropout if like_ours else None)
    model.transformers_model.get_input_embeddings().requires_grad_(not like_ours)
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


def ours(base, rows, dev, folder):
    from sentence_transformers import SentenceTransformer

    as_the_peer = {"epochs": 1, "batch_size": BATCH_SIZE, "lr": RATE, "precision": "fp32"}
    result = semsearch.train(rows, model=base, eval=dev, out=f"{folder}/model", **as_the_peer)
    return SentenceTransformer(str(result.path))


def measure(trainer, base, rows, dev, test):
    """Time the optimiser's steps. The longest gap is left out on both sides: in ours it is an evaluation."""
    from sentence_transformers.sentence_transformer.evaluation import EmbeddingSimilarityEvaluator
    from torch.optim.optimizer import register_optimizer_step_post_hook

    times = []
    register_optimizer_step_post_hook(lambda *_: times.append(time.perf_counter()))
    with tempfile.TemporaryDirectory() as folder:
        model = trainer(base, rows, dev, folder)
        peak = status_gigabytes()
        metrics = EmbeddingSimilarityEvaluator(*zip(*(row.values() for row in test), strict=True))(model)
    return BATCH_SIZE / np.sort(np.diff(times))[:-1].mean(), peak, metrics["spearman_cosine"]


def speed(setup: Setup) -> None:
    splits = (read_rows(setup.data / "stsb" / "de" / f"{split}.csv") for split in ("train", "dev", "test"))
    train, dev, test = ([row | {"score": float(row["score"]) / 5} for row in rows] for rows in splits)
    sample = random.Random(0).sample(train, setup.size(1120, least=4 * BATCH_SIZE))
    trainers = {
        "semsearch": ours,
        "the stock trainer": stock,
        "the stock trainer, with no dropout and frozen word embeddings": partial(stock, like_ours=True),
    }
    results = [
        in_own_process(measure, each, setup.sentence_model, sample, dev[::2], test)[0] for each in trainers.values()
    ]
    print_header("German STS, CoSENT, batch 16", "pairs a second", "semsearch is faster by", "peak GB", "test Spearman")
    for name, (rate, peak, spearman) in zip(trainers, results, strict=True):
        print_row(name, f"{rate:.1f}", f"{results[0][0] / rate:.2f}x", f"{peak:.1f}", spearman)


if __name__ == "__main__":
    run(__doc__, speed)
