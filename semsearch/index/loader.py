"""The models that one open index uses, each loaded when it is first needed."""

import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from semsearch.encoding.devices import Hardware
from semsearch.encoding.encoder import Encoder
from semsearch.encoding.models import Model
from semsearch.encoding.prepared import without_pickles
from semsearch.errors import SemsearchError
from semsearch.index.state import State

if TYPE_CHECKING:
    from semsearch.encoding.cluster import Cluster
    from semsearch.encoding.reranker import Reranker


class ModelLoader:
    def __init__(self, folder: Path, hardware: Hardware, trust_remote_code: bool) -> None:
        self.hardware = hardware
        self._folder, self._trust_remote_code = folder, trust_remote_code
        self._cluster: Cluster | None = None
        self._lock, self._reranker_lock = threading.Lock(), threading.Lock()
        self._encoder: Encoder | None = None
        self._rerankers: dict[str, Reranker] = {}

    @contextmanager
    def on_cluster(self, scheduler: str | None) -> Iterator["ModelLoader"]:
        """Lend a loader whose models run on a scheduler's workers; with no scheduler, this one."""
        if scheduler is None:
            yield self
            return
        from semsearch.encoding.cluster import Cluster

        loader = ModelLoader(self._folder, self.hardware, self._trust_remote_code)
        with closing(Cluster(scheduler)) as loader._cluster:
            yield loader

    def resolve(self, name: str | os.PathLike[str]) -> Model:
        return without_pickles(Model.resolve(name), self._trust_remote_code)

    def load(self, model: Model) -> Encoder:
        if self._cluster:
            from semsearch.encoding.cluster import ClusterEncoder

            return ClusterEncoder(self._cluster, model, self.hardware, self._trust_remote_code)
        device, precision = self.hardware.device, self.hardware.precision
        encoder = Encoder(model, device=device, precision=precision, trust_remote_code=self._trust_remote_code)
        return encoder.beside_faiss()

    def encoder(self, state: State) -> Encoder:
        """Return the model that `state` is bound to, which another process may have changed."""
        if (model := state.bound_model(self._folder)) is None:
            raise SemsearchError(
                f"The index at {self._folder} holds vectors made elsewhere, and has no model to embed text with. "
                "Pass vectors, or search with --mode keyword."
            )
        with self._lock:
            if self._encoder is None or self._encoder.model != model:
                self._encoder = self.load(model)
            return self._encoder

    def reranker(self, name: str) -> "Reranker":
        from semsearch.encoding.reranker import Reranker

        with self._reranker_lock:
            if name not in self._rerankers:
                self._rerankers[name] = Reranker(name, self.hardware, self._trust_remote_code)
            return self._rerankers[name]
