"""Turn texts into unit vectors."""

import logging
import sys
from typing import Self

from semsearch.choices import SEARCH_MODEL, Device, Precision, Role
from semsearch.devices import Hardware
from semsearch.encoding.base import BaseEncoder, Runtime
from semsearch.encoding.models.identity import Model
from semsearch.encoding.runtimes.choice import Runtimes
from semsearch.encoding.tokens import Tokenizer
from semsearch.errors import SemsearchError
from semsearch.files import PathLike

log = logging.getLogger(__name__)


class Encoder(BaseEncoder):
    """A sentence-transformers or plain transformers model, on the fastest runtime that suits it."""

    def __init__(
        self,
        model: PathLike | Model = SEARCH_MODEL,
        *,
        device: Device = "auto",
        precision: Precision = "auto",
        trust_remote_code: bool = False,
    ) -> None:
        hardware = Hardware(device, precision)
        self.model = model if isinstance(model, Model) else Model.resolve(model)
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

    def runtime(self, characters: int, role: Role, exact: bool) -> Runtime:
        return self._runtimes.choose(characters, exact, is_search=role == "query")
