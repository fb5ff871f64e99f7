"""The cache of models made ready to run without torch."""

import json
import logging
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from platformdirs import user_cache_path

from semsearch.drafts import flush_to_disk
from semsearch.encoding.models import Model
from semsearch.errors import SemsearchError
from semsearch.processes import start_module
from semsearch.progress import progress_bar

if TYPE_CHECKING:
    from tokenizers import Tokenizer

log = logging.getLogger(__name__)

Job = Literal["encoder", "reranker", "safetensors"]
EXPORT_VERSION = 1
EXPORT_STEPS = 4
REFUSED = 3
"""The exit code with which the export process says that its last line is a message for the user."""


@dataclass(frozen=True, slots=True)
class Prepared:
    """An exported model: its tokenizer, its checked graphs and what a caller must know to use them."""

    folder: Path
    dimension: int
    max_tokens: int
    prompts: dict[str, str]
    precisions: list[str]
    """The graphs that agreed with torch. With none, the model runs in torch."""

    def graph(self, precision: str) -> Path:
        return self.folder / f"{precision}.onnx"

    def tokenizer(self) -> "Tokenizer":
        from tokenizers import Tokenizer

        return Tokenizer.from_file(str(self.folder / "tokenizer.json"))


def prepare(model: Model, job: Job, trust_remote_code: bool) -> Prepared:
    """Return the cached export of a model, making it first if there is none."""
    folder = _cached(model, job, trust_remote_code)
    try:
        return Prepared(folder, **json.loads((folder / "prepared.json").read_bytes()))
    except (FileNotFoundError, ValueError) as error:
        raise SemsearchError(f"The export of {model.name} is damaged. Delete {folder}; it is made again.") from error


def without_pickles(model: Model, trust_remote_code: bool) -> Model:
    """Return the same model in files that are safe to hand on."""
    if not model.is_pickled:
        return model
    return Model.in_folder(_cached(model, "safetensors", trust_remote_code), model.name)


def _cached(model: Model, job: Job, trust_remote_code: bool) -> Path:
    cache = Path(os.environ.get("SEMSEARCH_CACHE") or user_cache_path("semsearch", appauthor=False))
    folder = cache / f"{job}-{model.fingerprint}-v{EXPORT_VERSION}"
    if not folder.exists():
        with _scratch(folder) as scratch:
            if not folder.exists():  # Another process may have made it while this one waited.
                _export(model, job, scratch, trust_remote_code)
                flush_to_disk(scratch)
                scratch.rename(folder)
    return folder


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"), tempfile.TemporaryDirectory(dir=folder.parent) as parent:
        scratch = Path(parent, "export")
        scratch.mkdir()
        yield scratch


def _export(model: Model, job: Job, target: Path, trust_remote_code: bool) -> None:
    """Export in another process: torch is slow to import, and clashes with FAISS on macOS."""
    request = [job, model.name, str(model.files()), str(target), trust_remote_code]
    log.info("Preparing %s for this machine; this is done once.", model.name)
    with (
        tempfile.TemporaryFile() as errors,
        progress_bar("Preparing the model", EXPORT_STEPS, "step") as bar,
        start_module(
            "semsearch.encoding.export", json.dumps(request), stdout=subprocess.PIPE, stderr=errors
        ) as process,
    ):
        for _ in process.stdout or ():
            bar.update()
        if process.wait():
            errors.seek(0)
            cause = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            if process.returncode != REFUSED:
                cause = f"Preparing {model.name} failed with exit code {process.returncode} ({cause}). "
                cause += "Check the free memory and disk space, or try another model."
            raise SemsearchError(cause)
