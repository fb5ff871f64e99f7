"""Describe a trained model in its folder: the model card, a plot, and the same facts as JSON. No training rows."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path, PurePath
from typing import Any

from semsearch.training.report.folders import RECORD
from semsearch.training.report.gate import Verdict, comparison_table


@dataclass(frozen=True, slots=True)
class Trained:
    data: str
    shape: str
    rows: int
    loss: str


@dataclass(frozen=True, slots=True)
class RunRecord:
    base: str
    data: list[Trained]
    settings: dict[str, Any]
    verdict: Verdict
    best_step: int
    scores: list[tuple[int, float]]
    losses: list[tuple[int, float]]


def short_name(name: str, among: Sequence[str]) -> str:
    """Drop the folders that lead to a file, since a model card gets shared. Namesakes keep one, to tell them apart."""
    path = PurePath(name)
    has_namesake = any(other != name and PurePath(other).name == path.name for other in among)
    return name if "://" in name else "/".join(path.parts[-1 if path.is_absolute() and not has_namesake else -2 :])


def write_card(record: RunRecord, folder: Path) -> None:
    (folder / RECORD).write_text(json.dumps(asdict(record), indent=1), encoding="utf-8")
    (folder / "README.md").write_text(_card(record), encoding="utf-8")
    _plot(record, folder / "training.png")


def _card(record: RunRecord) -> str:
    verdict = record.verdict
    header, *results = comparison_table(verdict.each, verdict.mean)
    outcome = f"It was rejected: {verdict.objection}." if verdict.objection else "It is better than its base."
    return f"""---
library_name: sentence-transformers
pipeline_tag: sentence-similarity
tags: [sentence-transformers, semsearch]
base_model: {json.dumps(record.base)}
---

# A sentence encoder trained from {_escaped(record.base)}

{outcome} Use it with `semsearch index --model FOLDER`, or load it with `SentenceTransformer(FOLDER)`.

## Before and after

These are the weights of step {record.best_step}, the best on the data below. They were not trained on that data, but
were chosen by it, so the gain on new data may be a little smaller. The interval is a paired bootstrap's.

{_table(header, results)}

![The loss and the metric during training](training.png)

## Training data

{_table(("Data", "Shape", "Rows", "Loss"), [(t.data, t.shape, f"{t.rows:,}", t.loss) for t in record.data])}

## Settings

AdamW with 10% warm-up, linear decay, and gradients clipped at 1.

{_table(("Setting", "Value"), list(record.settings.items()))}
"""


def _table(header: tuple[str, ...], rows: list[Any]) -> str:
    lines = [header, ["---"] * len(header), *([_escaped(str(cell)) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|])", r"\\\1", " ".join(text.split()))


def _plot(record: RunRecord, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    loss, score = figure.subplots(1, 2, sharex=True)
    loss.plot(*zip(*record.losses, strict=True), linewidth=1)
    loss.set(title="Training loss", xlabel="step")
    score.plot(*zip(*record.scores, strict=True), marker="o")
    score.axhline(record.verdict.mean.before, color="grey", linestyle="--", label="base")
    score.plot(record.best_step, record.verdict.mean.after, "*", markersize=16, label="kept")
    score.set(title=f"Held-out {record.verdict.mean.metric}", xlabel="step")
    score.legend()
    figure.savefig(path, dpi=120)
