"""Which model is meant: its name, its files and its fingerprint."""

import hashlib
import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from semsearch.errors import SemsearchError

_MODEL_SUFFIXES = {".bin", ".jinja", ".json", ".model", ".py", ".safetensors", ".txt"}
_BGE_QUERY = "Represent this sentence for searching relevant passages: "
_KNOWN_PROMPTS = {
    r"\be5-(small|base|large)(?!-instruct)": {"query": "query: ", "document": "passage: ", "text": "query: "},
    r"\bbge-(small|base|large)-en": {"query": _BGE_QUERY},
    r"\bbge-(small|base|large)-zh": {"query": "为这个句子生成表示以用于检索相关文章："},
}


@dataclass(frozen=True, slots=True)
class Model:
    """One exact model. Equal fingerprints mean equal vectors."""

    name: str
    fingerprint: str
    revision: str | None = None
    """The pinned commit of a hub model."""
    folder: Path | None = None
    """Where the files of a local model are."""

    @classmethod
    def resolve(cls, name: str | os.PathLike[str]) -> "Model":
        """Find a folder or a Hugging Face name, downloading the latter if need be."""
        folder = Path(name).expanduser()
        if folder.is_dir():
            return cls.in_folder(folder.resolve(), str(folder.resolve()))
        if Path(f"{folder}.rejected").is_dir():
            raise SemsearchError(
                f"There is no {name}, as training found no better model. Its attempt is {name}.rejected."
            )
        if not isinstance(name, str) or not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name):
            raise SemsearchError(f"There is no model folder at {name}. Give a folder or a Hugging Face name.")
        from semsearch.encoding.hub import fetch

        name, snapshot = fetch(name)
        return cls(name, _fingerprint(name, [name, snapshot.name]), revision=snapshot.name)

    @classmethod
    def in_folder(cls, folder: Path, name: str) -> "Model":
        return cls(name, _fingerprint_files(folder, name), folder=folder)

    def files(self) -> Path:
        """Return the folder that holds the weights, having checked that they are this model's."""
        if self.folder is None:
            from semsearch.encoding.hub import fetch

            folder = fetch(self.name, self.revision)[1]
            found = _fingerprint(self.name, [self.name, folder.name])
        else:
            folder, found = self.folder, _fingerprint_files(self.folder, self.name)
        if found != self.fingerprint:
            raise SemsearchError(
                f"The files of {self.name} in {folder} have changed. Restore them, or index into a new folder."
            )
        return folder

    def is_intact(self) -> bool:
        try:
            self.files()
        except (SemsearchError, OSError):
            return False
        return True

    def copy_to(self, target: Path) -> None:
        """Copy a local model's files, and nothing else that lies in its folder."""
        source = self.files()
        for path in model_files(source):
            copy = target / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)

    @property
    def is_pickled(self) -> bool:
        return self.folder is not None and any(p.suffix == ".bin" for p in model_files(self.folder))


def known_prompts(name: str) -> dict[str, str]:
    """Return the prompts of model families that were trained with them but do not declare them."""
    return next((prompts for pattern, prompts in _KNOWN_PROMPTS.items() if re.search(pattern, name)), {})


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
    for module in _modules(folder):
        if module.get("path"):
            if not (folder / module["path"]).resolve().is_relative_to(folder.resolve()):
                raise SemsearchError(f"{folder / 'modules.json'} points outside its folder. Use another model.")
            paths.update((folder / module["path"]).rglob("*"))
    return sorted(p for p in paths if p.is_file() and p.suffix in _MODEL_SUFFIXES and not _is_spare(p))


def names_own_code(folder: Path) -> bool:
    """Whether loading this model as its authors meant would run Python code of theirs."""
    if any(not module["type"].startswith("sentence_transformers.") for module in _modules(folder)):
        return True
    configs = (path for path in model_files(folder) if path.name in ("config.json", "tokenizer_config.json"))
    return any(b'"auto_map"' in path.read_bytes() for path in configs)


def module_folders(folder: Path) -> list[str]:
    """The first is the transformer's, which is the top folder but in older models."""
    return [module["path"] for module in _modules(folder)] or [""]


def _modules(folder: Path) -> list[dict[str, str]]:
    path = folder / "modules.json"
    try:
        return list(json.loads(path.read_bytes())) if path.exists() else []
    except ValueError as error:
        raise SemsearchError(f"{path} is not valid JSON: {error}. Copy the model again.") from error


def _is_spare(path: Path) -> bool:
    """Pickles are read only as weights, and only where there are no safetensors."""
    return path.suffix == ".bin" and (
        not path.name.startswith("pytorch_model") or any(path.parent.glob("*.safetensors"))
    )


def _fingerprint_files(folder: Path, name: str) -> str:
    parts = []
    for path in model_files(folder):
        with path.open("rb") as file:
            parts += [path.relative_to(folder).as_posix(), hashlib.file_digest(file, "sha256").hexdigest()]
    return _fingerprint(name, parts)


def _fingerprint(name: str, parts: list[str]) -> str:
    return hashlib.sha256(json.dumps([parts, known_prompts(name)]).encode()).hexdigest()[:32]
