"""The cache of what is derived from a model: its facts, its tokenizer, and its ONNX graphs."""

import json
import logging
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_cache_path

from semsearch.choices import Role
from semsearch.encoding.models.identity import Model
from semsearch.encoding.pieces import open_tokenizer, write_pieces
from semsearch.encoding.tokens import Tokenizer
from semsearch.errors import SemsearchError
from semsearch.files import flush_to_disk
from semsearch.processes import start_module
from semsearch.progress import progress_bar

log = logging.getLogger(__name__)

ModelKind = Literal["encoder", "reranker"]
ExportJob = ModelKind | Literal["safetensors"]
EXPORT_VERSION = 2
EXPORT_STEPS = 4
REFUSED = 3
"""The exit code with which the export process says that its last line is a message for the user."""


@dataclass(frozen=True, slots=True)
class CachedModel:
    """A model's facts and tokenizer, and if it has been exported, its checked graphs."""

    folder: Path
    dimension: int
    width: int
    max_tokens: int
    prompts: dict[Role, str]
    precisions: list[str]
    """The precisions whose ONNX graph agreed with torch."""
    limits: dict[Role, int]
    similarity: str

    @classmethod
    def read(cls, folder: Path, model: Model) -> "CachedModel":
        try:
            return cls(folder, **json.loads((folder / "prepared.json").read_bytes()))
        except (FileNotFoundError, ValueError) as error:
            raise SemsearchError(
                f"The export of {model.name} is damaged. Delete {folder}; it is made again."
            ) from error

    def graph(self, precision: str) -> Path:
        return self.folder / f"{precision}.onnx"

    def tokenizer(self) -> Tokenizer:
        return open_tokenizer(self.folder / "tokenizer.json")


def write_facts(target: Path, facts: dict[str, Any], tokenizer: Tokenizer, precisions: Sequence[str] = ()) -> None:
    tokenizer.backend.save(str(target / "tokenizer.json"), pretty=False)
    write_pieces(target / "tokenizer.json")
    (target / "prepared.json").write_text(json.dumps(facts | {"precisions": precisions}), encoding="utf-8")


def cached(model: Model, kind: ModelKind) -> CachedModel | None:
    """Return whatever an earlier run has prepared."""
    folders = _folder(model, kind), _folder(model, f"{kind}-facts")
    return next((CachedModel.read(folder, model) for folder in folders if folder.exists()), None)


def is_exported(model: Model, kind: ModelKind) -> bool:
    return _folder(model, kind).exists()


def cache_facts(model: Model, kind: ModelKind, facts: dict[str, Any], tokenizer: Tokenizer) -> CachedModel:
    """Store the facts of a model that is loaded, with no export."""
    folder = _folder(model, f"{kind}-facts")
    _make(folder, lambda target: write_facts(target, facts, tokenizer))
    return CachedModel.read(folder, model)


def export(model: Model, kind: ModelKind, trust_remote_code: bool) -> CachedModel:
    """Return the export of a model, making it first if there is none."""
    return CachedModel.read(_make(_folder(model, kind), partial(_export, model, kind, trust_remote_code)), model)


def without_pickles(model: Model, trust_remote_code: bool) -> Model:
    """Return a model in safetensors, converting it if need be, so that an index never holds a pickle."""
    if not model.is_pickled:
        return model
    folder = _make(_folder(model, "safetensors"), partial(_export, model, "safetensors", trust_remote_code))
    return Model.in_folder(folder, model.name)


def _folder(model: Model, job: str) -> Path:
    cache = Path(os.environ.get("SEMSEARCH_CACHE") or user_cache_path("semsearch", appauthor=False))
    return cache / f"{job}-{model.fingerprint}-v{EXPORT_VERSION}"


def _make(folder: Path, write: Callable[[Path], None]) -> Path:
    if not folder.exists():
        with _scratch(folder) as scratch:
            if not folder.exists():  # Another process may have made it while this one waited.
                write(scratch)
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


def _export(model: Model, job: ExportJob, trust_remote_code: bool, target: Path) -> None:
    """Export in another process: torch is slow to import, and clashes with FAISS on macOS."""
    request = [job, model.name, str(model.files()), str(target), trust_remote_code]
    log.info("Preparing %s for this machine; this is done once.", model.name)
    with (
        tempfile.TemporaryFile() as errors,
        progress_bar("Preparing the model", EXPORT_STEPS, "step") as bar,
        start_module(
            "semsearch.encoding.runtimes.export", json.dumps(request), stdout=subprocess.PIPE, stderr=errors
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
