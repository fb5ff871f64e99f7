"""Hand a run to the transformers Trainer, which brings mixed precision, checkpoints and torchrun."""

import json
import logging
import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from semsearch.choices import Device
from semsearch.devices import Hardware
from semsearch.encoding import NotFiniteError
from semsearch.errors import SemsearchError
from semsearch.evaluation import Measurement, mean_score
from semsearch.files import drafted
from semsearch.progress import progress_bar
from semsearch.training.settings import Settings

_FIRST_CHECKPOINT_SECONDS = 3
_GPU_STEPS_A_LOG = 10  # Reading the loss makes the host wait until the GPU has caught up.
_WAIT_SECONDS = 6 * 3600  # The other processes wait while the first one evaluates.

log = logging.getLogger(__name__)


class _Objective(torch.nn.Module):
    """Holds only the weights that move, so that only those are sent between processes and checkpointed."""

    def __init__(self, weights: list[Any], loss_of_batch: Callable[[int], Any]) -> None:
        super().__init__()
        self.weights = torch.nn.ParameterList(weights)
        self._loss_of_batch = loss_of_batch

    def forward(self, batch: int) -> dict[str, Any]:
        return {"loss": self._loss_of_batch(batch)}


class Checkpoints(TrainerCallback):
    """Saves checkpoints as often as takes a hundredth of the time, at steps where the loss is read anyway."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _FIRST_CHECKPOINT_SECONDS
        self._started = 0.0

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._started = time.monotonic()
        is_due = [self._started > self._due and control.should_log]
        if args.world_size > 1 and control.should_log:
            torch.distributed.broadcast_object_list(is_due)
        control.should_save = is_due[0]

    def on_save(self, *_: Any, **__: Any) -> None:
        self._due = time.monotonic() + 100 * (time.monotonic() - self._started)


class _FiniteLoss(TrainerCallback):
    def on_log(self, *_: Any, logs: dict[str, float], **__: Any) -> None:
        if not math.isfinite(logs.get("loss", 0)):
            raise NotFiniteError


class Deadline(TrainerCallback):
    """Shows progress, and ends a run that is late."""

    def __init__(self, bar: Any, seconds: float) -> None:
        self._bar, self._end = bar, time.monotonic() + seconds

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._bar.update()
        control.should_training_stop |= time.monotonic() > self._end


def arguments(settings: Settings, device: Device, work: Path) -> TrainingArguments:
    """Return the Trainer's arguments. Under torchrun, making them also joins the other processes."""
    chosen = Hardware(device).device_for(bulk=True)
    precision = settings.precision
    if precision == "auto":
        precision = "fp32" if chosen != "cuda" else "bf16" if torch.cuda.is_bf16_supported(False) else "fp16"
    if precision == "fp16" and chosen == "cpu":
        raise SemsearchError("fp16 needs a GPU. On the CPU, leave out --precision.")
    args = TrainingArguments(
        str(work),
        per_device_train_batch_size=1,  # One item is the number of a whole batch.
        train_sampling_strategy="sequential",
        num_train_epochs=1,
        warmup_steps=0.1,
        seed=settings.seed,
        use_cpu=chosen == "cpu",
        bf16=precision == "bf16",
        fp16=precision == "fp16",
        ddp_backend="gloo" if chosen == "cpu" and "WORLD_SIZE" in os.environ else None,
        ddp_find_unused_parameters=True,
        ddp_timeout=_WAIT_SECONDS,
        save_strategy="no",
        save_total_limit=1,
        logging_nan_inf_filter=False,  # It would read the loss at every step, and hide what we look for.
        disable_tqdm=True,
        report_to="none",
        remove_unused_columns=False,
        dataloader_pin_memory=False,
    )
    args._n_gpu = min(args.n_gpu, 1)  # Without torchrun it would copy the model to every GPU, and not the batch.
    return args


def fit(
    args: TrainingArguments,
    groups: list[dict[str, Any]],
    loss_of_batch: Callable[[int], Any],
    batches: int,
    callbacks: list[TrainerCallback],
    checkpoint: Path | None,
) -> list[tuple[int, float]]:
    """Train, and return the loss along the way, by step."""
    steps = -(-batches // args.world_size)
    args.logging_steps = max(1, steps // 200, min(_GPU_STEPS_A_LOG, steps // 10) * (args.device.type == "cuda"))
    trainer = Trainer(
        _Objective([weight for group in groups for weight in group["params"]], loss_of_batch),
        args,
        data_collator=lambda items: {"batch": items[0] % batches},
        train_dataset=range(steps * args.world_size),
        callbacks=[*callbacks, _FiniteLoss()],
        optimizers=(torch.optim.AdamW(groups, fused=True), None),
    )
    trainer.remove_callback(PrinterCallback)
    with torch.autograd.set_multithreading_enabled(False):  # With one device, its thread would only cost time.
        trainer.train(str(checkpoint) if checkpoint else None)
    return [(entry["step"], entry["loss"]) for entry in trainer.state.log_history if "loss" in entry]


class Tracker(TrainerCallback):
    """Shows progress, evaluates along the way, and keeps the best weights on disk, where they survive a kill."""

    def __init__(self, weights: list[Any], measure: Callable[[], list[Measurement]], times: int, work: Path) -> None:
        self._weights, self._measure, self._times = weights, measure, times
        self._best_file, self._scores_file = work / "best.safetensors", work / "scores.json"
        self.scores: dict[int, float] = (
            dict(json.loads(self._scores_file.read_bytes())) if self._scores_file.exists() else {}
        )
        self._best: tuple[int, list[Measurement]] | None = None
        self._bar: Any = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._bar = progress_bar("Training", state.max_steps, "step", initial=state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._bar.update()
        step, steps = state.global_step, state.max_steps
        if step * self._times // steps == (step - 1) * self._times // steps or step in self.scores:
            return
        measurements = self._measure()
        score = mean_score(measurements)
        log.info("Step %d of %d: %.4f.", step, steps, score)
        if not self.scores or score >= max(self.scores.values()):
            self._best = step, measurements
            tensors = {str(place): weight.detach().contiguous() for place, weight in enumerate(self._weights)}
            with drafted(self._best_file) as draft:
                save_file(tensors, draft, {"step": str(step)})
        self.scores[step] = score
        with drafted(self._scores_file) as draft:
            draft.write_text(json.dumps(list(self.scores.items())))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def restore_best(self) -> tuple[int, list[Measurement]]:
        """Put the best weights back into the model, and return their step and measurements."""
        with safe_open(self._best_file, "pt") as saved:
            step = int(saved.metadata()["step"])
            for place, weight in enumerate(self._weights):
                weight.data.copy_(saved.get_tensor(str(place)))
        return self._best or (step, self._measure())
