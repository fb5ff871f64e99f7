"""Turn texts into unit vectors."""

import base64
import logging
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Self, get_args

import numpy as np

from semsearch.choices import SEARCH_MODEL, Device, Precision, Role
from semsearch.devices import Hardware
from semsearch.encoding.base import BACKGROUND_TEXTS, Background, BaseEncoder, NotFiniteError, Runtime, in_order
from semsearch.encoding.models.identity import AnyModel, Model, known_prompts
from semsearch.encoding.runtimes.choice import Runtimes
from semsearch.encoding.runtimes.outside import EmbedderRuntime, EndpointRuntime
from semsearch.encoding.tokens import EstimatingTokenizer, Tokenizer
from semsearch.errors import SemsearchError
from semsearch.files import drafted
from semsearch.vectors import are_finite

log = logging.getLogger(__name__)

_OUTSIDE_TOKENS = 500  # Most embedding models read at least 512.
_SAME_MODEL = 0.97  # The least cosine between a model's vectors of one text, in any precision.
_NOMIC_PROMPTS = {"query": "search_query: ", "document": "search_document: ", "text": "clustering: "}


class Encoder(BaseEncoder):
    """A sentence-transformers or plain transformers model, on the fastest runtime that suits it.

    Given `openai:NAME` or an embedder of the user's own, this makes an `OutsideEncoder`.
    """

    def __new__(cls, model: AnyModel = SEARCH_MODEL, *_: object, **options: object) -> "Encoder":
        return super().__new__(OutsideEncoder if cls is Encoder and Model.runs_outside(model) else cls)

    def __init__(
        self,
        model: AnyModel = SEARCH_MODEL,
        *,
        device: Device = "auto",
        precision: Precision = "auto",
        trust_remote_code: bool = False,
    ) -> None:
        hardware = Hardware(device, precision)
        self.model = Model.resolve(model)
        self._runtimes = Runtimes(self.model, "encoder", hardware, trust_remote_code)
        self.name, prepared = self.model.name, self._runtimes.prepared
        self.dimension, self.max_tokens, self.prompts = prepared.dimension, prepared.max_tokens, prepared.prompts
        self.limits = prepared.limits
        if prepared.similarity != "cosine":
            log.warning(
                "%s was trained to be compared by %s, and semsearch compares by cosine, so it may rank less well.",
                *(self.name, prepared.similarity),
            )

    def beside_faiss(self) -> Self:
        """Return this encoder, or raise if it cannot share a process with FAISS on this platform."""
        if sys.platform == "darwin" and self._runtimes.needs_torch():
            raise SemsearchError(
                f"{self.name} runs only in torch, which on macOS crashes beside FAISS. Use another model, or embed in "
                "a process of its own and pass the vectors to Index.create(path, dimension=...)."
            )
        return self

    @property
    def tokenizer(self) -> Tokenizer:
        return self._runtimes.tokenizer

    @cached_property
    def background(self) -> Background | None:
        """It is kept beside the export, as it would cost each `query` process more than its own text does."""
        path = self._runtimes.prepared.folder / "background.npy"
        with suppress(OSError, ValueError, EOFError):
            return Background.of(np.load(path))
        vectors = self.encode(BACKGROUND_TEXTS, "document", progress=False)
        with suppress(OSError), drafted(path) as draft:
            np.save(draft, vectors)
        return Background.of(vectors)

    def runtime(self, characters: int, role: Role, exact: bool) -> Runtime:
        return self._runtimes.choose(characters, exact, is_search=role == "query")


class OutsideEncoder(Encoder):
    """An endpoint, or the user's own embedder. Its tokens are estimated, and its other facts are measured."""

    def __init__(self, model: AnyModel, **_: object) -> None:
        self.model = model = Model.resolve(model)
        self.name, self.max_tokens, self.limits = model.name, _OUTSIDE_TOKENS, {}
        own = (
            (_NOMIC_PROMPTS if "nomic-embed" in model.name else known_prompts(model.name)) if model.is_endpoint else {}
        )
        self.prompts = {role: own.get(role, "") for role in get_args(Role)}
        self._is_unchecked = model.is_endpoint and bool(model.profile)
        dimension = self.dimension if model.profile else None
        if model.is_endpoint:
            self._runtime: Runtime = EndpointRuntime(model, self.prompts, dimension)
        elif model.embedder is None:
            raise SemsearchError(
                f"This index was made with an encoder of your own, {model.name!r}, and needs it to embed text. "
                "Pass it to Index.open(path, encoder=...), or search with --mode keyword."
            )
        else:
            self._runtime = EmbedderRuntime(model.embedder, dimension)

    @cached_property
    def profile(self) -> str:
        """The model's background and its vector of one probe text, as a string. An index keeps it, to ask only once."""
        if self.model.profile:
            return self.model.profile
        if not are_finite(vectors := self._embed(BACKGROUND_TEXTS)):
            raise NotFiniteError(f"{self.name} gave vectors that are not finite. Use another model.")
        spread, shortness, usual = Background.of(vectors)
        return base64.b64encode(np.array([spread, usual, *shortness, *vectors[-1]], "<f2").tobytes()).decode()

    @property
    def dimension(self) -> int:  # type: ignore[override]
        return len(self._measured) // 2 - 1

    @cached_property
    def background(self) -> Background | None:
        """None for an embedder that cannot tell the probe texts apart."""
        (spread, usual), shortness = self._measured[:2].tolist(), self._measured[2 : 2 + self.dimension]
        return Background(spread, shortness, usual) if spread > 1 - _SAME_MODEL else None

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return EstimatingTokenizer()

    def beside_faiss(self) -> Self:
        return self

    def unknown_shares(self, texts: Sequence[str]) -> list[float]:
        return [0.0] * len(texts)

    def runtime(self, characters: int, role: Role, exact: bool) -> Runtime:
        """A server may answer to any name, so before its vectors meet an index's, its model is checked."""
        if self._is_unchecked:
            if self._embed(BACKGROUND_TEXTS[-1:])[0] @ self._measured[-self.dimension :] < _SAME_MODEL:
                raise SemsearchError(
                    f"The endpoint's {self.name} is not the model that this index was made with. "
                    "Check OPENAI_BASE_URL and what the server has loaded, or index into a new folder."
                )
            self._is_unchecked = False
        return self._runtime

    @cached_property
    def _measured(self) -> np.ndarray:
        return _numbers(self.profile)

    def _embed(self, texts: list[str]) -> np.ndarray:
        return in_order(self._runtime.run([self.tokenizer.framed(self.tokenizer.ids(texts), texts)], "document"))


def are_alike(profile: str, other: str) -> bool:
    """Whether two outside models' profiles show the same model."""
    if profile == other or len(profile) != len(other):
        return profile == other
    left, right = (own[len(own) // 2 + 1 :] for own in map(_numbers, (profile, other)))
    return bool(left @ right >= _SAME_MODEL)


def _numbers(profile: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(profile), "<f2").astype(np.float32)
