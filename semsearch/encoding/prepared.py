"""The cache of models made ready to run without torch."""

import json
import logging
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from platformdirs import user_cache_path

from semsearch.drafts import flush_to_disk
from semsearch.encoding.models import Model
from semsearch.encoding.runtime import Role
from semsearch.encoding.tokens import Tokenizer
from semsearch.errors import SemsearchError
from semsearch.processes import start_module
from semsearch.progress import progress_bar

if TYPE_CHECKING:
    from semsearch.encoding.networks import Network

log = logging.getLogger(__name__)

Kind = Literal["encoder", "reranker"]
Job = Kind | Literal["safetensors"]
EXPORT_VERSION = 2
EXPORT_STEPS = 4
REFUSED = 3
"""The exit code with which the export process says that its last line is a message for the user."""


@dataclass(frozen=True, slots=True)
class Prepared:
    """A model's facts and tokenizer, and if it has been exported, its checked graphs."""

    folder: Path
    dimension: int
    width: int
    max_tokens: int
    prompts: dict[Role, str]
    precisions: list[str]
    """The graphs that agreed with torch."""
    limits: dict[Role, int] = field(default_factory=dict)
    similarity: str = "cosine"

    @classmethod
    def read(cls, folder: Path, model: Model) -> "Prepared":
        try:
            return cls(folder, **json.loads((folder / "prepared.json").read_bytes()))
        except (FileNotFoundError, ValueError) as error:
            raise SemsearchError(
                f"The export of {model.name} is damaged. Delete {folder}; it is made again."
            ) from error

    def graph(self, precision: str) -> Path:
        return self.folder / f"{precision}.onnx"

    def tokenizer(self) -> Tokenizer:
        return Tokenizer.from_file(self.folder / "tokenizer.json")


def write_facts(target: Path, network: "Network", tokenizer: Tokenizer, precisions: Sequence[str] = ()) -> None:
    tokenizer.backend.save(str(target / "tokenizer.json"), pretty=False)
    names = "dimension", "width", "max_tokens", "prompts", "limits", "similarity"
    facts = {name: getattr(network, name) for name in names}
    (target / "prepared.json").write_text(json.dumps(facts | {"precisions": precisions}), encoding="utf-8")


def cached(model: Model, kind: Kind) -> Prepared | None:
    """Return whatever an earlier run has prepared."""
    folders = _folder(model, kind), _folder(model, f"{kind}-facts")
    return next((Prepared.read(folder, model) for folder in folders if folder.exists()), None)


def is_exported(model: Model, kind: Kind) -> bool:
    return _folder(model, kind).exists()


def describe(model: Model, kind: Kind, network: "Network") -> Prepared:
    """Store the facts of a model that is loaded, with no export."""
    folder = _folder(model, f"{kind}-facts")
    _make(folder, lambda target: write_facts(target, network, Tokenizer.of_model(network.tokenizer)))
    return Prepared.read(folder, model)


def export(model: Model, kind: Kind, trust_remote_code: bool) -> Prepared:
    """Return the export of a model, making it first if there is none."""
    return Prepared.read(_make(_folder(model, kind), partial(_export, model, kind, trust_remote_code)), model)


def without_pickles(model: Model, trust_remote_code: bool) -> Model:
    """Return the same model in files that are safe to hand on."""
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


def _export(model: Model, job: Job, trust_remote_code: bool, target: Path) -> None:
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
