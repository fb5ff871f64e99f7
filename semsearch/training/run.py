"""One training run, from loading the base to the verdict. Importing this imports torch."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, astuple, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from semsearch.choices import Device
from semsearch.encoding import ID_BYTES, Model, NotFiniteError, names_own_code
from semsearch.encoding.networks import load_encoder
from semsearch.errors import SemsearchError
from semsearch.evaluation import Measurement, mean_score, measure
from semsearch.sources import Examples
from semsearch.training.data.sets import schedule
from semsearch.training.fit import defaults, loop
from semsearch.training.fit.learner import Learner, trainable
from semsearch.training.fit.loop import Tracker
from semsearch.training.fit.losses import BatchLoss, choose_losses, refuse_unreachable_margin, teacher_vectors
from semsearch.training.fit.negatives import Positives, with_hard_negatives
from semsearch.training.report.card import RunRecord, Trained, short_name, write_card
from semsearch.training.report.folders import Folders
from semsearch.training.report.gate import Verdict, compare
from semsearch.training.settings import Settings

log = logging.getLogger(__name__)

_ROUNDING = 1e-4
_ROWS_FOR_BF16 = 1000  # With fewer, the time hardly matters.


class Run:
    """One training run. Under torchrun every process trains, and only the first evaluates and writes."""

    def __init__(
        self, sets: list[Examples], judges: list[Examples], settings: Settings, folders: Folders, device: Device
    ) -> None:
        self._sets, self._judges, self._folders = sets, judges, folders
        self._losses = choose_losses(sets, settings)
        self._asked_precision = settings.precision
        is_long = sum(len(data.rows) for data in sets) >= _ROWS_FOR_BF16
        self._settings = settings = defaults.with_cpu_precision(settings, device) if is_long else settings
        self._args = loop.arguments(settings, device, folders.work)
        self._precision = "bf16" if self._args.bf16 else "fp16" if self._args.fp16 else "fp32"
        self._is_first = self._args.process_index == 0

    def train(self, base: Model, trust_remote_code: bool) -> tuple[Verdict, Path]:
        model = load_encoder(base.name, base.files(), trust_remote_code).to(self._args.device)
        learner = Learner(base.name, model, self._precision)
        distils = set(self._losses) == {"distil"}
        self._settings = defaults.settled(self._settings, self._sets, learner, self._args.world_size, distils)
        refuse_unreachable_margin(self._settings, learner)
        outcome: list[Any] = [None]
        with ExitStack() as stack:
            if self._is_first:
                stack.enter_context(self._folders.working(self._signature(base)))
            try:
                outcome[0] = self._train(learner, base, self._measure_incumbent(trust_remote_code))
            except NotFiniteError as error:
                if self._is_first:
                    self._folders.clear()
                raise SemsearchError(
                    "The loss is no longer finite, so training has stopped and nothing is saved. "
                    f"Try a lower --lr than {self._settings.lr:g}."
                ) from error
        if self._args.world_size > 1:
            torch.distributed.broadcast_object_list(outcome)
        return outcome[0]  # type: ignore[no-any-return]

    def _measure_incumbent(self, trust_remote_code: bool) -> float | None:
        """Score the model that --force would replace. A folder that does not load is no rival."""
        if not (self._is_first and (folder := self._folders.incumbent())):
            return None
        try:
            model = load_encoder(str(folder), folder, trust_remote_code).to(self._args.device)
        except SemsearchError as error:
            if names_own_code(folder):
                raise
            log.warning("%s", error)
            return None
        rival = Learner(str(folder), model, self._precision)
        return mean_score([measure(rival, judge) for judge in self._judges])

    def _train(self, learner: Learner, base: Model, to_beat: float | None) -> tuple[Verdict, Path] | None:
        settings, folders = self._settings, self._folders
        assert settings.epochs and settings.batch_size

        def measure_all() -> list[Measurement]:
            return [measure(learner, judge) for judge in self._judges] if self._is_first else []

        _report_long_texts(self._sets, learner, settings.max_tokens or learner.max_tokens)
        before = measure_all()
        if before:
            log.info("Before training: %.4f.", mean_score(before))
        positives, sets = Positives(self._sets), self._sets
        if count := settings.hard_negatives:
            spread = learner.spread()
            sets = [d if d.has_values else with_hard_negatives(d, count, learner, positives, spread) for d in sets]
        learner.reshape(settings)
        teacher = teacher_vectors([d for d, loss in zip(sets, self._losses, strict=True) if loss == "distil"], learner)
        batch_loss = BatchLoss(learner, positives, settings, learner.spread(), teacher)
        batches = schedule(
            [len(d.rows) for d in sets], settings.batch_size, settings.epochs, settings.mix, settings.seed
        )

        def loss_of_batch(number: int) -> Any:
            data, rows = batches[number]
            return batch_loss(self._losses[data], sets[data], [sets[data].rows[row] for row in rows])

        if self._args.world_size > 1:
            torch.distributed.barrier()  # The first process has made the work folder ready by now.
        groups, shifts = trainable(learner, sets, settings)
        weights = [weight for group in groups for weight in group["params"]]
        learner.model.train(settings.dropout)
        gpu_steps = len(batches) // self._args.world_size if self._args.device.type == "cuda" else None
        times = defaults.evaluations(sets, self._judges, settings.epochs, gpu_steps)
        with closing(Tracker(weights, measure_all, times, folders.work)) as tracker:
            if checkpoint := folders.checkpoint():
                log.info("Resuming from %s.", checkpoint)
            callbacks = [*([tracker] if self._is_first else []), loop.Checkpoints()]
            losses = loop.fit(self._args, groups, loss_of_batch, len(batches), callbacks, checkpoint)
        if not self._is_first:
            return None
        step, after = tracker.restore_best()
        if shifts:
            shifts.merge()
        verdict = compare([judge.name for judge in self._judges], before, after, settings.seed)
        if not verdict.objection and to_beat is not None and to_beat > verdict.mean.after + _ROUNDING:
            objection = f"the model already in {folders.out.name} is better, at {to_beat:.4f}, and stays"
            verdict = replace(verdict, objection=objection)
        short = partial(short_name, among=[data.name for data in (*sets, *self._judges)])
        record = RunRecord(
            Path(base.name).name if base.folder else base.name,
            [Trained(short(d.name), d.shape, len(d.rows), n) for d, n in zip(sets, self._losses, strict=True)],
            self._facts(batch_loss),
            replace(verdict, each=[replace(each, data=short(each.data)) for each in verdict.each]),
            step,
            [(0, verdict.mean.before), *sorted(tracker.scores.items())],
            losses,
        )
        learner.model.save(str(folders.work / "model"), create_model_card=False)
        write_card(record, folders.work / "model")
        return verdict, folders.publish(folders.work / "model", verdict.objection is None)

    def _facts(self, batch_loss: BatchLoss) -> dict[str, Any]:
        facts = asdict(self._settings) | {"max_tokens": batch_loss.learner.max_tokens}
        facts["precision"] = batch_loss.learner.precision
        facts["processes"] = self._args.world_size
        facts["scale"] = batch_loss.scale if {"mnrl", "distil", "cosent"} & set(self._losses) else None
        facts["margin"] = next((batch_loss.margin(n) for n in self._losses if n in ("triplet", "contrastive")), None)
        return {name: value for name, value in facts.items() if value not in (None, "auto")}

    def _signature(self, base: Model) -> str:
        asked = astuple(replace(self._settings, precision=self._asked_precision))
        settings = [float(value) if isinstance(value, int) else value for value in asked]
        digest = hashlib.sha256(repr((base.fingerprint, settings, self._args.world_size)).encode())
        for row in (row for data in (*self._sets, *self._judges) for row in data.rows):
            digest.update(repr(row).encode())
        return digest.hexdigest()


def _report_long_texts(sets: Sequence[Examples], learner: Learner, limit: int) -> None:
    for data in sets:
        most = ID_BYTES * (limit - learner.tokenizer.special_count)
        if over := sum(len(ids) > most for ids in learner.tokenise(set(data.inputs()))):
            log.warning("%s: %d texts are over %d tokens; training reads only their start.", data.name, over, limit)
