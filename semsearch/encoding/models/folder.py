"""What a model's folder holds."""

import json
from pathlib import Path

from semsearch.errors import SemsearchError

_MODEL_SUFFIXES = {".bin", ".jinja", ".json", ".model", ".py", ".safetensors", ".txt"}


def holds_model(folder: Path) -> bool:
    return (folder / "modules.json").is_file() or (
        (folder / "config.json").is_file() and any([*folder.glob("*.safetensors"), *folder.glob("pytorch_model*.bin")])
    )


def model_files(folder: Path) -> list[Path]:
    """List what loading reads: the top folder and the folders of its modules."""
    if not holds_model(folder):
        raise SemsearchError(
            f"{folder} holds no model: it has no modules.json, nor config.json and weights. Name another."
        )
    paths = set(folder.iterdir())
    for module in read_modules(folder):
        if module.get("path"):
            if not (folder / module["path"]).resolve().is_relative_to(folder.resolve()):
                raise SemsearchError(f"{folder / 'modules.json'} points outside its folder. Use another model.")
            paths.update((folder / module["path"]).rglob("*"))
    return sorted(p for p in paths if p.is_file() and p.suffix in _MODEL_SUFFIXES and not _is_spare(p))


def names_own_code(folder: Path) -> bool:
    """Whether loading this model as its authors meant would run Python code of theirs."""
    if any(not module["type"].startswith("sentence_transformers.") for module in read_modules(folder)):
        return True
    configs = (path for path in model_files(folder) if path.name in ("config.json", "tokenizer_config.json"))
    return any(b'"auto_map"' in path.read_bytes() for path in configs)


def module_folders(folder: Path) -> list[str]:
    """Return the folder of each module. The transformer's comes first, and is usually the top folder."""
    return [module["path"] for module in read_modules(folder)] or [""]


def read_modules(folder: Path) -> list[dict[str, str]]:
    path = folder / "modules.json"
    try:
        return list(json.loads(path.read_bytes())) if path.exists() else []
    except ValueError as error:
        raise SemsearchError(f"{path} is not valid JSON: {error}. Copy the model again.") from error


def _is_spare(path: Path) -> bool:
    """Whether a file is a pickle that loading does not need. Only weights are read, and safetensors come first."""
    return path.suffix == ".bin" and (
        not path.name.startswith("pytorch_model") or any(path.parent.glob("*.safetensors"))
    )
