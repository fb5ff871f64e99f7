"""Where a run writes: DIR for a better model, DIR.rejected for any other, and DIR.partial meanwhile."""

import json
import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from semsearch.encoding import holds_model, module_folders
from semsearch.errors import SemsearchError
from semsearch.files import PathLike, flush_to_disk

log = logging.getLogger(__name__)

RECORD = "training.json"
_SIGNATURE = "signature"
_LOCK = "lock"
_MODELS_OWN = re.compile(
    r"README\.md|training\.(json|png)|(modules|config|config_sentence_transformers|sentence_bert_config)\.json|"
    r"(tokenizer|tokenizer_config|vocab|added_tokens|special_tokens_map)\.json|(vocab|merges)\.txt|"
    r"chat_template\.jinja|(sentencepiece\.bpe|spiece|spm|tokenizer)\.model|"
    r"(model(-\d+-of-\d+)?\.safetensors|pytorch_model(-\d+-of-\d+)?\.bin)(\.index\.json)?"
).fullmatch


class Folders:
    def __init__(self, out: PathLike, force: bool, resume: bool) -> None:
        self.out = Path(out).expanduser().resolve()
        self.rejected, self.work = (Path(f"{self.out}.{kind}") for kind in ("rejected", "partial"))
        self._force, self._resume = force, resume

    def check(self, inputs: Iterable[object]) -> None:
        """Before any work is done, refuse a run that would overwrite something at its end."""
        if any(self._aside(target).exists() for target in (self.out, self.rejected)):
            with self._lock():
                self._settle()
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
        with self._lock():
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

    @contextmanager
    def _lock(self) -> Iterator[None]:
        self.work.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.work / _LOCK)
        try:
            lock.acquire(blocking=False)
        except Timeout as error:
            raise SemsearchError(
                f"Another process is training into {self.out}. Wait for it, or change --out."
            ) from error
        try:
            yield
        finally:
            is_spent = not (self.checkpoint() or any(self.work.glob("replaced*")))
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
        flush_to_disk(model)
        try:
            if target.exists():
                target.rename(self._aside(target))
            model.rename(target)
        finally:
            self._settle()
        self.clear()
        return target

    def incumbent(self) -> Path | None:
        """Return the model that a better one would replace."""
        return self.out if _is_taken(self.out) else None

    def _aside(self, target: Path) -> Path:
        return self.work / ("replaced" if target == self.out else "replaced-attempt")

    def _settle(self) -> None:
        """Finish or undo a replacement, also one that was killed. The user's own files in the folder are kept."""
        for target in (self.out, self.rejected):
            if not (old := self._aside(target)).exists():
                continue
            if not target.exists():
                old.rename(target)
                log.warning("Replacing %s was interrupted, so the earlier one has been put back.", target)
            elif (self.work / "model").exists():
                raise SemsearchError(f"An interrupted run left the earlier {target} in {old}. Move one of them away.")
            else:
                modules = module_folders(old)
                for path in old.iterdir():
                    if not (_MODELS_OWN(path.name) or path.name in modules or (target / path.name).exists()):
                        path.rename(target / path.name)
                shutil.rmtree(old)

    def clear(self) -> None:
        for path in self.work.iterdir():
            if path.name != _LOCK:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def _is_taken(path: Path) -> bool:
    return path.exists() and (not path.is_dir() or any(path.iterdir()))
