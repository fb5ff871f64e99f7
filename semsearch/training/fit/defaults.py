"""Settle what the user left open. docs/train.md has the reasons."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch

from semsearch.choices import Device
from semsearch.devices import Hardware
from semsearch.encoding import ID_BYTES
from semsearch.sources import Examples
from semsearch.training.fit.learner import GPU_SHARE, Learner
from semsearch.training.settings import Settings

_BATCH, _LARGEST_BATCH = 32, 512
_STEPS_A_RUN = 200
_ENOUGH_STEPS = 50
_MOST_EPOCHS = 10
_MOST_EVALUATIONS = 20
_GPU_STEPS_AN_EVALUATION = 30  # There, writing the best weights down takes as long as several steps.
_RATE_FOR_MATCHES, _RATE_FOR_VALUES = 1e-4, 3e-5
_EMBEDDING_STEP = 100
_TRANSLATION_STEPS, _TRANSLATION_EPOCHS, _TRANSLATION_EMBEDDING_STEP = (
    500,
    3,
    500,
)  # A new language is mostly new words.
_TUNED_WIDTH = 384


def settled(
    settings: Settings, sets: Sequence[Examples], learner: Learner, processes: int = 1, distils: bool = False
) -> Settings:
    """Fill in the batch size, epochs and learning rates that the user left open."""
    has_values = any(data.has_values for data in sets)
    usual = (_RATE_FOR_VALUES if has_values else _RATE_FOR_MATCHES) * min(1, _TUNED_WIDTH / learner.width)
    batch_size, device = settings.batch_size or _BATCH, learner.model.device
    epochs = settings.epochs or _epochs(sets, batch_size, distils)
    if not settings.batch_size and device.type == "cuda":
        memory = torch.cuda.get_device_properties(device).total_memory  # Not the free part: a resumed run must agree.
        batch_size = gpu_batch_size(sets, learner, memory, epochs / processes)
        usual = float(f"{usual * math.sqrt(batch_size / _BATCH):.2g}")
    rate, embedding_rate = usual if settings.lr is None else settings.lr, settings.embedding_lr
    if embedding_rate is None:
        table = learner.word_embeddings
        size = 0 if has_values or table is None else table.weight.detach()[::100].std().item()
        step = _TRANSLATION_EMBEDDING_STEP if distils else _EMBEDDING_STEP
        embedding_rate = float(f"{step * size * min(rate, 2 * usual):.2g}")
    return replace(settings, batch_size=batch_size, epochs=epochs, lr=rate, embedding_lr=embedding_rate)


def gpu_batch_size(sets: Sequence[Examples], learner: Learner, memory: int, epochs: float) -> int:
    """Double the batch while it fits the card in one piece, and the run still has steps enough to learn in."""
    rows = sum(len(data.rows) for data in sets)
    tokens = max(
        sum(min(len(ids) // ID_BYTES, learner.max_tokens) for ids in learner.tokenise(data.inputs())) / len(data.rows)
        for data in sets
    )
    most = min(_LARGEST_BATCH, rows * epochs / _STEPS_A_RUN, learner.tokens_in(memory * GPU_SHARE) / max(1, tokens))
    return max(_BATCH, 1 << int(math.log2(max(1, most))))


def _epochs(sets: Sequence[Examples], batch_size: int, distils: bool) -> int:
    steps = sum(math.ceil(len(data.rows) / batch_size) for data in sets)
    least = min(_TRANSLATION_EPOCHS, math.ceil(_TRANSLATION_STEPS / steps)) if distils else 1
    return max(least, min(_MOST_EPOCHS, math.ceil(_ENOUGH_STEPS / steps)))


def evaluations(sets: Sequence[Examples], judges: Sequence[Examples], epochs: float, gpu_steps: int | None) -> int:
    """Return how often to evaluate, for a fifth of the run's time. Training on a text costs three times reading it."""
    trained = epochs * sum(len(text) for data in sets for text in data.texts())
    read = sum(len(text) for judge in judges for text in {*judge.texts(), *judge.corpus})
    most = _MOST_EVALUATIONS if gpu_steps is None else min(_MOST_EVALUATIONS, gpu_steps // _GPU_STEPS_AN_EVALUATION)
    return max(2, min(most, round(3 * trained / read / 5)))


def with_cpu_precision(settings: Settings, device: Device) -> Settings:
    """On a processor with instructions for bf16, choose that, unless the user has chosen."""
    is_open = settings.precision == "auto" and Hardware(device).device_for(bulk=True) == "cpu"
    has_bf16 = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
    return replace(settings, precision="bf16") if is_open and has_bf16 else settings
