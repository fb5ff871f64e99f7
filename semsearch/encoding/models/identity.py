"""Which model is meant: its name, its files and its fingerprint."""

import hashlib
import json
import os
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from semsearch.choices import Role
from semsearch.encoding.models.folder import model_files
from semsearch.endpoint import ENDPOINT_PREFIX
from semsearch.errors import SemsearchError
from semsearch.files import PathLike

_BGE_QUERY = "Represent this sentence for searching relevant passages: "
_KNOWN_PROMPTS = {
    r"\be5-(small|base|large)(?!-instruct)": {"query": "query: ", "document": "passage: ", "text": "query: "},
    r"\bbge-(small|base|large)-en": {"query": _BGE_QUERY},
    r"\bbge-(small|base|large)-zh": {"query": "为这个句子生成表示以用于检索相关文章："},
}
KEYWORD_WEIGHT = 1.2
"""The weight of keywords in hybrid search, against 1 for meaning. A model that ranks better by itself wants less."""
_MEASURED_WEIGHTS = {"ibm-granite/granite-embedding-small-english-r2": 0.6}
SEARCH_SETTINGS = "semsearch.json"
_OF_ENDPOINT, _OF_EMBEDDER = "endpoint-", "embedder-"  # The starts of their fingerprints.


class TextEmbedder(Protocol):
    """An embedder of the user's own. Its name stands for its vectors: if they change, so must the name."""

    name: str

    def encode(self, texts: list[str], role: Role, /) -> Any:
        """Return a row of numbers for each text."""


@dataclass(frozen=True, slots=True)
class Model:
    """One exact model. Equal fingerprints mean equal vectors."""

    name: str
    fingerprint: str
    revision: str | None = None
    """The pinned commit of a hub model."""
    folder: Path | None = None
    """Where the files of a local model are."""
    profile: str = field(default="", compare=False, repr=False)
    """Of an outside model: what it made of the probe texts, if an index has kept that."""
    embedder: TextEmbedder | None = field(default=None, compare=False, repr=False)

    @classmethod
    def resolve(cls, name: "AnyModel") -> "Model":
        """Identify a folder, `openai:NAME`, an embedder, or a Hugging Face name, which is downloaded if need be."""
        if isinstance(own := getattr(name, "model", name), Model):  # Itself, or one of our encoders.
            return own
        if not isinstance(name, str | os.PathLike):
            return cls._of_embedder(name)
        if isinstance(name, str) and name.startswith(ENDPOINT_PREFIX):
            if not name.removeprefix(ENDPOINT_PREFIX).strip():
                raise SemsearchError(f"Name the endpoint's model, as in {ENDPOINT_PREFIX}text-embedding-3-small.")
            return cls(name, _OF_ENDPOINT + _fingerprint(name, [name]))
        folder = Path(name).expanduser()
        if folder.is_dir():
            return cls.in_folder(folder.resolve(), str(folder.resolve()))
        if Path(f"{folder}.rejected").is_dir():
            raise SemsearchError(
                f"There is no {name}, as training found no better model. Its attempt is {name}.rejected."
            )
        if not isinstance(name, str) or not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name):
            raise SemsearchError(f"There is no model folder at {name}. Give a folder or a Hugging Face name.")
        from semsearch.encoding.models.hub import fetch

        name, snapshot = fetch(name)
        return cls(name, _fingerprint(name, [name, snapshot.name]), revision=snapshot.name)

    @classmethod
    def runs_outside(cls, name: "AnyModel") -> bool:
        """Like `is_outside`, without fetching a model that does not."""
        is_local = isinstance(name, str | os.PathLike) and not str(name).startswith(ENDPOINT_PREFIX)
        return not is_local and cls.resolve(name).is_outside

    @classmethod
    def _of_embedder(cls, embedder: Any) -> "Model":
        name = getattr(embedder, "name", None)
        if not (name and isinstance(name, str) and callable(getattr(embedder, "encode", None))):
            raise SemsearchError(
                f"An encoder needs a string `name` and a method `encode(texts, role)`, and this "
                f"{type(embedder).__name__} lacks one of them."
            )
        return cls(name, _OF_EMBEDDER + _fingerprint("", [name]), embedder=embedder)

    @property
    def is_endpoint(self) -> bool:
        return self.fingerprint.startswith(_OF_ENDPOINT)

    @property
    def is_outside(self) -> bool:
        """Whether it runs outside semsearch: at an endpoint, or in the user's own embedder."""
        return self.fingerprint.startswith((_OF_ENDPOINT, _OF_EMBEDDER))

    @classmethod
    def in_folder(cls, folder: Path, name: str) -> "Model":
        return cls(name, _fingerprint_files(folder, name), folder=folder)

    def files(self) -> Path:
        """Return the folder that holds the weights, having checked that they are this model's."""
        if self.is_outside:
            raise SemsearchError(f"{self.name} only embeds, and this needs a model's weights. Name a local model.")
        if self.folder is None:
            from semsearch.encoding.models.hub import fetch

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

    def keyword_weight(self) -> float:
        if not (self.folder and (path := self.folder / SEARCH_SETTINGS).exists()):
            return _MEASURED_WEIGHTS.get(self.name, KEYWORD_WEIGHT)
        try:
            return min(100.0, max(0.0, float(json.loads(path.read_bytes())["keyword_weight"])))
        except (ValueError, LookupError, TypeError) as error:
            raise SemsearchError(f'{path} must hold a number, as in {{"keyword_weight": 0.8}}.') from error

    @property
    def is_pickled(self) -> bool:
        return self.folder is not None and any(p.suffix == ".bin" for p in model_files(self.folder))


AnyModel = PathLike | Model | TextEmbedder


def known_prompts(name: str) -> dict[str, str]:
    """Return the prompts of model families that were trained with them but do not declare them."""
    return next((prompts for pattern, prompts in _KNOWN_PROMPTS.items() if re.search(pattern, name)), {})


def _fingerprint_files(folder: Path, name: str) -> str:
    parts = []
    for path in model_files(folder):
        with path.open("rb") as file:
            parts += [path.relative_to(folder).as_posix(), hashlib.file_digest(file, "sha256").hexdigest()]
    return _fingerprint(name, parts)


def _fingerprint(name: str, parts: list[str]) -> str:
    return hashlib.sha256(json.dumps([parts, known_prompts(name)]).encode()).hexdigest()[:32]
