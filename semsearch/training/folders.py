"""Where a run writes: DIR for a better model, DIR.rejected for any other, and DIR.partial meanwhile."""

import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from semsearch.encoding.models import holds_model
from semsearch.errors import SemsearchError

log = logging.getLogger(__name__)

RECORD = "training.json"
_SIGNATURE = "signature"
_LOCK = "lock"


class Folders:
    def __init__(self, out: str | os.PathLike[str], force: bool, resume: bool) -> None:
        self.out = Path(out).expanduser().resolve()
        self.rejected, self.work = (Path(f"{self.out}.{kind}") for kind in ("rejected", "partial"))
        self._force, self._resume = force, resume

    def check(self, inputs: Iterable[object]) -> None:
        """Refuse, before any work is done, whatever would lose something at its end."""
        for path in (Path(each).expanduser().resolve() for each in inputs if isinstance(each, str | os.PathLike)):
            for folder in (self.out, self.rejected, self.work):
                if path.exists() and path.is_relative_to(folder):
                    raise SemsearchError(f"{path} is an input, and writing {folder} would replace it. Change --out.")
        if _is_taken(self.out) and not (self.out.is_dir() and holds_model(self.out)):
            raise SemsearchError(f"{self.out} exists and is not a model, so it is never replaced. Change --out.")
        if _is_taken(self.out) and not self._force:
            raise SemsearchError(f"There is already a model in {self.out}. Change --out, or replace it with --force.")
        for folder, mark in ((self.rejected, RECORD), (self.work, _LOCK)):
            if _is_taken(folder) and not (folder / mark).exists():
                raise SemsearchError(f"{folder} is in the way, and is not from a training run. Change --out.")
        if self.checkpoint() and not (self._resume or self._force):
            raise SemsearchError(
                f"{self.work} holds an unfinished run. Continue it with --resume, or start again with --force."
            )

    @contextmanager
    def working(self, signature: str) -> Iterator[None]:
        """Hold the work folder, which outlives a run only if there is something in it to resume."""
        self.work.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.work / _LOCK)
        try:
            lock.acquire(blocking=False)
        except Timeout as error:
            raise SemsearchError(
                f"Another process is training into {self.out}. Wait for it, or change --out."
            ) from error
        try:
            if not (self._resume and self.checkpoint()):
                self.clear()
                (self.work / _SIGNATURE).write_text(signature)
                if self._resume:
                    log.info("There is no checkpoint in %s, so training starts from the beginning.", self.work)
            elif (self.work / _SIGNATURE).read_text() != signature:
                raise SemsearchError(
                    f"The run in {self.work} had other data, settings or processes. Repeat its command with "
                    "--resume, or start again with --force alone."
                )
            yield
        finally:
            is_spent = not self.checkpoint()
            lock.release()
            if is_spent:
                shutil.rmtree(self.work, ignore_errors=True)
            else:
                (self.work / _LOCK).touch()

    def checkpoint(self) -> Path | None:
        """Return the latest whole checkpoint. The trainer writes its state last."""
        steps = {}
        for state in self.work.glob("checkpoint-*/trainer_state.json"):
            with suppress(ValueError):
                steps[json.loads(state.read_bytes())["global_step"]] = state.parent
        return steps[max(steps)] if steps else None

    def publish(self, model: Path, is_better: bool) -> Path:
        """Move a finished model into place. One that it replaces is deleted only afterwards."""
        target = self.out if is_better else self.rejected
        if is_better and _is_taken(target) and not (self._force and holds_model(target)):
            raise SemsearchError(f"{target} has appeared during training. Move it away, and run again with --resume.")
        if target.exists():
            target.rename(self.work / "replaced")
        model.rename(target)
        self.clear()
        return target

    def clear(self) -> None:
        for path in self.work.iterdir():
            if path.name != _LOCK:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def _is_taken(path: Path) -> bool:
    return path.exists() and (not path.is_dir() or any(path.iterdir()))
