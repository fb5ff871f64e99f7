"""One run of `adapt`, from loading the base to the verdict. Importing this imports torch."""

import json
import logging
import math
import random
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from semsearch.choices import Device
from semsearch.devices import Hardware
from semsearch.encoding import SEARCH_SETTINGS, Model
from semsearch.encoding.networks import load_encoder
from semsearch.progress import progress_bar
from semsearch.sources import Example, Examples
from semsearch.training.adaptation.judge import lowered_weight, trials_under, verdict_on
from semsearch.training.adaptation.material import Material
from semsearch.training.adaptation.views import Lesson, draw_pairs
from semsearch.training.data.sets import schedule
from semsearch.training.fit import defaults, loop
from semsearch.training.fit.learner import Learner, trainable
from semsearch.training.fit.losses import BatchLoss
from semsearch.training.fit.negatives import Positives
from semsearch.training.report.card import RunRecord, Trained, write_card
from semsearch.training.report.gate import Verdict
from semsearch.training.settings import Settings

log = logging.getLogger(__name__)

_SETTINGS = Settings(batch_size=32, epochs=3, scale=10)
_RATE_FACTOR = 1.5  # Times that of `train`.
_BASE_SHARE = 0.35  # The trained weights are averaged with those of the base, which keeps what the base was good at.
_CPU_MINUTES, _GPU_MINUTES = 12, 3


def train_adapted(
    base: Model, weight: float, material: Material, minutes: float | None, folder: Path, device: Device, trusted: bool
) -> Verdict:
    """Train and judge within the minutes, and save a better model in `folder`. `weight` is the base's for keywords."""
    on_cpu = Hardware(device).device_for(bulk=True) == "cpu"
    budget, started = 60 * (minutes or (_CPU_MINUTES if on_cpu else _GPU_MINUTES)), time.monotonic()
    settings = defaults.with_cpu_precision(_SETTINGS, device)
    args = loop.arguments(settings, device, folder.parent)
    model = load_encoder(base.name, base.files(), trusted).to(args.device)
    learner = Learner(base.name, model, "bf16" if args.bf16 else "fp16" if args.fp16 else "fp32")
    with trials_under(learner, material) as measure:
        before, dense_before = measure(weight), measure(0)
    seconds = max(budget / 3, budget - 2 * (time.monotonic() - started))  # Judging will take as long again.
    settings, losses = _fit(learner, material.lessons, settings, args, seconds)
    with trials_under(learner, material) as measure:
        weight = lowered_weight(weight, dense_before, measure(0))
        verdict = verdict_on(material, before, measure(weight))
    if not verdict.objection:
        learner.model.save(str(folder), create_model_card=False)
        (folder / SEARCH_SETTINGS).write_text(json.dumps({"keyword_weight": weight}))
        counts = {"passages": len(material.lessons), "questions": sum(len(own.questions) for own in material.lessons)}
        data = [Trained(f"an index's {kind}", "retrieval", count, "mnrl") for kind, count in counts.items() if count]
        facts = {name: value for name, value in asdict(settings).items() if value not in (None, "auto")}
        steps = losses[-1][0]
        scores = [(0, verdict.mean.before), (steps, verdict.mean.after)]
        write_card(
            RunRecord(Path(base.name).name if base.folder else base.name, data, facts, verdict, steps, scores, losses),
            folder,
        )
    return verdict


def _fit(
    learner: Learner, lessons: list[Lesson], settings: Settings, args: Any, seconds: float
) -> tuple[Settings, list[tuple[int, float]]]:
    """Train for as many epochs as fit into the time. Return the settings as they came out, and the losses by step."""
    rows = [Example(" ".join(own.questions), own.text) for own in lessons]
    data, rng = Examples("passages", "retrieval", rows), random.Random(settings.seed)
    settings, spread = defaults.settled(settings, [data], learner), learner.spread()
    assert settings.lr and settings.batch_size and settings.epochs
    size, epochs = settings.batch_size, settings.epochs
    settings = replace(settings, lr=_RATE_FACTOR * settings.lr)
    groups, shifts = trainable(learner, [data], settings)

    weights = [weight for group in groups for weight in group["params"]]
    originals = [weight.detach().clone() for weight in weights]

    def loss_of(batch: list[Lesson]) -> Any:
        drawn = [(own.id, draw_pairs(own, rng)) for own in batch]
        learner.forget_tokens()  # No crop comes twice.
        pairs = [pair for _, own in drawn for pair in own]
        return BatchLoss(learner, _same_document(drawn), settings, spread)("mnrl", data, pairs)

    end = time.monotonic() + seconds
    for _ in range(2):  # The first step is slower than the others.
        started = time.monotonic()
        loss_of(lessons[:size]).backward()
    torch.nn.ParameterList(weights).zero_grad()
    steps = max(2, (end - time.monotonic()) / (1.15 * (time.monotonic() - started)))
    epochs = min(epochs, steps / math.ceil(len(lessons) / size))
    batches = schedule([len(lessons)], size, epochs, "proportional", settings.seed)
    log.info("Training on %s passages, for %.2g epochs.", f"{len(lessons):,}", epochs)
    with progress_bar("Training", len(batches), "step") as bar:
        callbacks: list[Any] = [loop.Deadline(bar, end - time.monotonic())]
        losses = loop.fit(
            args, groups, lambda n: loss_of([lessons[at] for at in batches[n].rows]), len(batches), callbacks, None
        )
    for weight, original in zip(weights, originals, strict=True):
        weight.data.lerp_(original, _BASE_SHARE)
    if shifts:
        shifts.merge()
    return replace(settings, epochs=round(epochs, 3)), losses or [(1, math.nan)]


def _same_document(drawn: list[tuple[str, list[Example]]]) -> Positives:
    """Tie each query to every passage of its document in the batch, so that none of those is its negative."""
    links = [
        Example(pair.anchor, others[0].partner)
        for id, own in drawn
        for other, others in drawn
        if id == other
        for pair in own
    ]
    return Positives([Examples("links", "retrieval", links)])
