"""The front door of adapting: train, judge, and switch the index."""

import hashlib
import json
import logging
import math
import random
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from semsearch.choices import Device
from semsearch.encoding import Model, NotFiniteError
from semsearch.errors import SemsearchError
from semsearch.files import PathLike, drafted, flush_to_disk
from semsearch.index import Index, opened
from semsearch.sources import Data, Question, read_questions
from semsearch.training.adaptation.material import gather
from semsearch.training.report.gate import Comparison

log = logging.getLogger(__name__)

_WORK = ".adapting"  # Inside the index. It outlives a run only if that was stopped with a better model in hand.
_RESULT = "result.json"
_SUFFIX = " (adapted)"


@dataclass(frozen=True, slots=True)
class Adaptation:
    """The outcome of `adapt`. `before`, `after` and `interval` are those of the mean of `results`."""

    metric: str
    before: float
    after: float
    saved: bool
    """Whether the model came out better, and the index has changed to it."""
    interval: tuple[float, float]
    reason: str | None
    """Why it was rejected."""
    results: list[Comparison]


def adapt(
    index: Index | PathLike,
    questions: Data | None = None,
    *,
    minutes: float | None = None,
    out: PathLike | None = None,
    device: Device = "auto",
    trust_remote_code: bool = False,
) -> Adaptation:
    """Train the index's model on its passages, and on a table of `question` and `id` if one is given.

    If the result is better, the index changes to it, and `out` gets a copy. `minutes` is for training and judging.
    Embedding the index again comes after that, and the old vectors answer until it is done.
    """
    if minutes is not None and not 0 < minutes < math.inf:
        raise SemsearchError(f"--minutes must be more than 0, not {minutes}.")
    target = Path(out).expanduser().resolve() if out else None
    with opened(index, device=device, trust_remote_code=trust_remote_code) as own, _working(own.path / _WORK) as work:
        if (base := own.model) is None:
            raise SemsearchError(f"The index at {own.path} holds vectors made elsewhere, and has no model to adapt.")
        asked = read_questions(questions, own.get) if questions is not None else []
        signature = hashlib.sha256(ascii((base.fingerprint, asked, minutes)).encode()).hexdigest()
        if result := _unfinished(work, signature):
            log.info("An earlier run found a better model, and was stopped. The index now changes to it.")
        else:
            _refuse_taken(target)
            result = _train(own, base, asked, minutes, work, device, trust_remote_code)
        if result.saved:
            flush_to_disk(work / "model")
            with drafted(work / _RESULT) as draft:
                draft.write_text(json.dumps(asdict(result) | {"signature": signature}))
            _switch(own, base, work, target)
        return result


@contextmanager
def _working(work: Path) -> Iterator[Path]:
    from filelock import FileLock, Timeout

    try:
        with FileLock(work.with_suffix(".lock"), blocking=False):
            try:
                yield work
            finally:
                if not (work / _RESULT).exists():
                    shutil.rmtree(work, ignore_errors=True)
    except Timeout as error:
        raise SemsearchError(f"Another process is adapting {work.parent}. Wait for it.") from error


def _refuse_taken(target: Path | None) -> None:
    if target and target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise SemsearchError(f"{target} exists, and is never replaced. Change --out.")


def _unfinished(work: Path, signature: str) -> Adaptation | None:
    """Return the result of a run that did not get to switch the index, if it had this base and these options."""
    saved = json.loads(path.read_bytes()) if (path := work / _RESULT).exists() else {}
    if saved.pop("signature", None) != signature:
        shutil.rmtree(work, ignore_errors=True)
        return None
    return Adaptation(**saved | {"results": [Comparison(**each) for each in saved["results"]]})


def _train(
    index: Index,
    base: Model,
    questions: list[Question],
    minutes: float | None,
    work: Path,
    device: Device,
    trusted: bool,
) -> Adaptation:
    material = gather(index, questions, random.Random(0))

    from semsearch.training.adaptation.session import train_adapted

    try:
        verdict = train_adapted(base, index.info().keyword_weight, material, minutes, work / "model", device, trusted)
    except NotFiniteError as error:
        raise SemsearchError(f"The loss is no longer finite, so {base.name} cannot be adapted here.") from error
    mean, objection = verdict.mean, verdict.objection
    return Adaptation(mean.metric, mean.before, mean.after, not objection, mean.interval, objection, verdict.each)


def _switch(index: Index, base: Model, work: Path, target: Path | None) -> None:
    if index.model != base:
        raise SemsearchError("The index has changed to another model meanwhile, and stays so. Run adapt again.")
    model = Model.in_folder(work / "model", base.name.removesuffix(_SUFFIX) + _SUFFIX)
    if target and not Model(model.name, model.fingerprint, folder=target).is_intact():
        _refuse_taken(target)
        shutil.copytree(work / "model", draft := target.with_name(f".{target.name}.adapting"), dirs_exist_ok=True)
        flush_to_disk(draft)
        draft.replace(target)
    index.change_model(model)
    (work / _RESULT).unlink()
