"""The settings of a training run, and recipes: TOML files that hold them."""

import math
import os
import tomllib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from semsearch.choices import Distance, Loss, Mix, Pooling, TrainingPrecision
from semsearch.errors import SemsearchError
from semsearch.files import PathLike
from semsearch.sources import HUB_PREFIX, ColumnHints, read_text

_LEAST = {"batch_size": 2, "max_tokens": 8, "dense": 1, "max_rows": 2, "epochs": 1e-6, "scale": 1e-6}


@dataclass(frozen=True, slots=True)
class Settings:
    """None and `auto` leave a choice to the data and the model. docs/train.md explains each setting."""

    loss: Loss = "auto"
    epochs: float | None = None
    batch_size: int | None = None
    lr: float | None = None
    seed: int = 42
    hard_negatives: int = 0
    mix: Mix = "proportional"
    max_rows: int | None = None
    max_tokens: int | None = None
    pooling: Pooling = "auto"
    dense: int | None = None
    embedding_lr: float | None = None
    dropout: bool = False
    weight_decay: float = 0
    scale: float | None = None
    margin: float | None = None
    distance: Distance = "cosine"
    precision: TrainingPrecision = "auto"

    def __post_init__(self) -> None:
        for name, kind in get_type_hints(Settings).items():
            value, least = getattr(self, name), _LEAST.get(name, 0)
            if get_origin(kind) is Literal:
                is_valid, wanted = value in get_args(kind), f"one of {', '.join(get_args(kind))}"
            elif kind is bool:
                is_valid, wanted = isinstance(value, bool), "true or false"
            else:
                is_valid = isinstance(value, kind | int) and (value is None or least <= value < math.inf)
                wanted = f"a {'whole ' * issubclass(int, kind)}number, at least {least:g}"
            if not is_valid:
                raise SemsearchError(f"--{name.replace('_', '-')} must be {wanted}, not {value!r}.")


def split_options(options: dict[str, Any]) -> tuple[Settings, ColumnHints]:
    names = [{field.name for field in fields(kind)} for kind in (Settings, ColumnHints)]
    if unknown := sorted(options.keys() - names[0] - names[1]):
        raise SemsearchError(
            f"{unknown[0]!r} is not a training setting. They are: data, eval, model, out, "
            f"{', '.join(sorted(names[0] | names[1]))}."
        )
    settings, hints = ({name: options[name] for name in own if name in options} for own in names)
    return Settings(**settings), ColumnHints(**hints)


def read_recipe(path: PathLike) -> dict[str, Any]:
    """Read a recipe's `data`, `eval`, `model`, `out` and settings. Its paths start from its own folder."""
    path = Path(path).expanduser()
    try:
        recipe = {key.replace("-", "_"): value for key, value in tomllib.loads(read_text(path)).items()}
    except tomllib.TOMLDecodeError as error:
        raise SemsearchError(f"{path} is not valid TOML: {error}.") from error

    def placed(name: Any) -> str:
        if not isinstance(name, str):
            raise SemsearchError(f"In {path}, {name!r} stands where a path in quotes should.")
        return name if name.startswith(HUB_PREFIX) else os.path.normpath(path.parent / Path(name).expanduser())

    for key in recipe.keys() & {"data", "eval"}:
        recipe[key] = [placed(name) for name in (recipe[key] if isinstance(recipe[key], list) else [recipe[key]])]
    if "out" in recipe:
        recipe["out"] = placed(recipe["out"])
    if "model" in recipe and Path(placed(recipe["model"])).is_dir():
        recipe["model"] = placed(recipe["model"])
    return recipe
