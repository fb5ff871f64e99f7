"""The models of one open index: loading them, and binding the index to one."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from semsearch.devices import Hardware
from semsearch.encoding import AnyModel, Encoder, Model, OutsideEncoder, without_pickles
from semsearch.errors import SemsearchError
from semsearch.files import flush_to_disk, fresh_name
from semsearch.index.store import State
from semsearch.text import CHUNKER_VERSION

if TYPE_CHECKING:
    from semsearch.dask_client import DaskCluster
    from semsearch.encoding import Reranker

log = logging.getLogger(__name__)


class ModelLoader:
    """Loads an index's encoder and rerankers on first use."""

    def __init__(self, folder: Path, hardware: Hardware, trust_remote_code: bool, own: AnyModel | None = None) -> None:
        """`own` is the encoder that the user has passed, if any."""
        self.hardware, self._own = hardware, None if own is None else Model.resolve(own)
        self._folder, self.trust_remote_code = folder, trust_remote_code
        self._cluster: DaskCluster | None = None
        self._lock, self._reranker_lock = threading.Lock(), threading.Lock()
        self._encoder: Encoder | None = None
        self._rerankers: dict[str, Reranker] = {}

    @contextmanager
    def on_cluster(self, scheduler: str | None) -> Iterator["ModelLoader"]:
        """Yield a loader whose models run on a Dask scheduler's workers, or with no scheduler, this loader."""
        if scheduler is None:
            yield self
            return
        from semsearch.dask_client import DaskCluster

        loader = self.in_folder(self._folder)
        with closing(DaskCluster(scheduler)) as loader._cluster:
            yield loader

    def in_folder(self, folder: Path) -> "ModelLoader":
        """Return a new loader with the same settings."""
        return ModelLoader(folder, self.hardware, self.trust_remote_code, self._own)

    def resolve(self, name: AnyModel) -> Model:
        return without_pickles(Model.resolve(name), self.trust_remote_code)

    def bound(self, state: State) -> Model | None:
        """Return the model that `state` is bound to, with the user's embedder if it is that."""
        model = state.bound_model(self._folder)
        if model and self._own and self._own.fingerprint == model.fingerprint:
            return replace(model, embedder=self._own.embedder)
        return model

    def refuse_other_encoder(self, state: State) -> None:
        if self._own and self.resolve(self._own).fingerprint != state.fingerprint:
            raise SemsearchError(
                f"The index at {self._folder} was made with {state.model or 'no model'}, not {self._own.name}. "
                "To change it, open it without an encoder and call change_model."
            )

    def is_bound(self, state: State, name: AnyModel) -> bool:
        """Whether a name means the index's own model. A hub model stays at the revision that the index has pinned."""
        if state.revision and name == state.model and not Path(str(name)).is_dir():
            return True
        return self.resolve(name).fingerprint == state.fingerprint

    def load(self, model: Model) -> Encoder:
        self._own = model if model.embedder is not None else self._own
        if self._cluster:
            from semsearch.encoding.dask_cluster import DaskEncoder

            return DaskEncoder(self._cluster, model, self.hardware, self.trust_remote_code)
        device, precision = self.hardware.device, self.hardware.precision
        encoder = Encoder(model, device=device, precision=precision, trust_remote_code=self.trust_remote_code)
        return encoder.beside_faiss()

    def encoder(self, state: State) -> Encoder:
        """Return the model that `state` is bound to, which another process may have changed."""
        if (model := self.bound(state)) is None:
            raise SemsearchError(
                f"The index at {self._folder} holds vectors made elsewhere, and has no model to embed text with. "
                "Pass vectors, or search with --mode keyword."
            )
        with self._lock:
            if self._encoder is None or self._encoder.model != model:
                self._encoder = self.load(model)
            return self._encoder

    def warm_up(self) -> None:
        if self._encoder:
            self._encoder.tokenizer.load()

    def reranker(self, name: str) -> "Reranker":
        from semsearch.encoding import Reranker

        with self._reranker_lock:
            if name not in self._rerankers:
                self._rerankers[name] = Reranker(name, self.hardware, self.trust_remote_code)
            return self._rerankers[name]


def bind_model(state: State, encoder: Encoder, folder: Path) -> None:
    """Record the model in `state`. A local model is copied into the index, since its folder may be overwritten."""
    model = encoder.model
    state.model, state.fingerprint, state.revision = model.name, model.fingerprint, model.revision
    state.dimension, state.chunker_version, state.model_folder = encoder.dimension, CHUNKER_VERSION, None
    state.profile = encoder.profile if isinstance(encoder, OutsideEncoder) else ""
    state.keyword_weight = model.keyword_weight()
    if model.folder:
        _copy_in(model, state, folder)


def restore_model(state: State, folder: Path, original: Model | None) -> bool:
    """If the index's copy of its model is damaged, copy it in again, from `original` or from its first place."""
    own = state.bound_model(folder)
    if own is None or own.folder is None or own.is_intact():
        return False
    original = original or replace(own, folder=Path(own.name))
    if not original.is_intact():
        raise SemsearchError(
            f"The index's copy of its model, {own.folder}, is damaged, and {own.name} no longer holds that model. "
            "Run `semsearch index --model FOLDER` with a good copy, or with another model."
        )
    log.warning("The index's copy of its model was damaged, and is made again from %s.", original.folder)
    _copy_in(original, state, folder)
    return True


def _copy_in(model: Model, state: State, folder: Path) -> None:
    state.model_folder = fresh_name("model")
    model.copy_to(folder / state.model_folder)
    flush_to_disk(folder / state.model_folder)
