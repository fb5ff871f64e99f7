"""Read training settings from a TOML file."""

import os
import tomllib
from pathlib import Path
from typing import Any

from semsearch.errors import SemsearchError
from semsearch.sources.files import read_text
from semsearch.sources.tables import HUB_PREFIX


def read_recipe(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Its keys are `data`, `eval`, `model`, `out` and the settings. Paths start from the recipe's own folder."""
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
