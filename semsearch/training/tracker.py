"""Follow a run: show its progress, measure it along the way, and keep its best weights."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save_file
from transformers import TrainerCallback

from semsearch.drafts import drafted
from semsearch.evaluation.measures import Measurement
from semsearch.progress import progress_bar
from semsearch.training.gate import mean_score

log = logging.getLogger(__name__)


class Tracker(TrainerCallback):
    """Its findings are written at once and whole, so that they survive a kill."""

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
