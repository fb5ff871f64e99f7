"""The front door of training."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from semsearch.choices import Device
from semsearch.encoding import Model
from semsearch.errors import SemsearchError
from semsearch.files import PathLike
from semsearch.index import marked_model
from semsearch.sources import Data, default_model, flatten_paths
from semsearch.training.data.sets import divide
from semsearch.training.report.folders import Folders
from semsearch.training.report.gate import Comparison
from semsearch.training.settings import read_recipe, split_options


@dataclass(frozen=True, slots=True)
class Training:
    """The outcome of `train`. If several sets were judged, `before`, `after` and `interval` are those of their mean."""

    metric: str
    before: float
    after: float
    saved: bool
    """Whether the model is better than its base, and so in `out`."""
    interval: tuple[float, float]
    path: Path
    reason: str | None
    """Why it was rejected."""
    results: list[Comparison]


def train(
    *data: Data,
    out: PathLike | None = None,
    model: PathLike | None = None,
    eval: Any = None,
    config: PathLike | None = None,
    resume: bool = False,
    force: bool = False,
    device: Device = "auto",
    trust_remote_code: bool = False,
    **options: Any,
) -> Training:
    """Train `model` on one or more data sets, and save it in `out` if it comes out better.

    `eval` is the data to judge it on, or a list of paths. `options` are the other options of
    `semsearch train`, such as `epochs` and `batch_size`. Whatever is given overrides the recipe in `config`.
    """
    given = {"data": data or None, "eval": None if eval is None else [eval], "out": out, "model": model} | options
    chosen: dict[str, Any] = (read_recipe(config) if config else {}) | {
        key: value for key, value in given.items() if value is not None
    }
    sources, judged_on, out, model = (chosen.pop(key, None) for key in ("data", "eval", "out", "model"))
    settings, hints = split_options(chosen)
    if not out:
        raise SemsearchError("Name a folder for the trained model with --out.")
    folders = Folders(out, force, resume)
    folders.check(flatten_paths([*(sources or ()), *(judged_on or ()), model, config]))
    sets, judges = divide(sources or (), judged_on or (), hints, settings)
    base = (not model and marked_model(flatten_paths(sources))) or Model.resolve(model or default_model(sets))

    from semsearch.training.run import Run

    verdict, path = Run(sets, judges, settings, folders, device).train(base, trust_remote_code)
    mean, saved = verdict.mean, verdict.objection is None
    return Training(mean.metric, mean.before, mean.after, saved, mean.interval, path, verdict.objection, verdict.each)
