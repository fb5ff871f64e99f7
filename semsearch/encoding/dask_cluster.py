"""Embed on the workers of a Dask cluster."""

import secrets
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from semsearch.choices import Role
from semsearch.dask_client import TASKS_A_THREAD, DaskCluster
from semsearch.devices import Hardware
from semsearch.encoding.base import Outputs, Runtime, in_order
from semsearch.encoding.encoder import Encoder
from semsearch.encoding.models.folder import model_files
from semsearch.encoding.models.identity import Model
from semsearch.encoding.tokens import Tokens
from semsearch.errors import SemsearchError, needing_extra

with needing_extra("cluster"):
    import distributed


_SMALLEST_TASK = 8


class _ModelOnWorker(distributed.WorkerPlugin):
    """Brings the model to every worker, including one that joins or restarts later."""

    def __init__(self, model: Model, hardware: Hardware, trust_remote_code: bool) -> None:
        self.name = f"semsearch-{secrets.token_hex(8)}"
        self._model, self._hardware, self._trust_remote_code = model, hardware, trust_remote_code
        paths = model_files(model.files()) if model.folder else []  # A hub model, each worker fetches for itself.
        self._files = {path.relative_to(model.folder or "").as_posix(): path.read_bytes() for path in paths}

    def setup(self, worker: Any) -> None:
        self._lock, self._folder = threading.Lock(), Path(tempfile.mkdtemp(dir=worker.local_directory))
        self._encoder: Encoder | None = None

    def teardown(self, worker: Any) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def encoder(self) -> Encoder:
        """Return the encoder, loading it in the first task. Doing so in `setup` would stall the worker's heartbeat."""
        with self._lock:
            if self._encoder is None:
                for name, content in self._files.items():
                    (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (self._folder / name).write_bytes(content)
                model = replace(self._model, folder=self._folder) if self._files else self._model
                device, precision = self._hardware.device_for(bulk=True), self._hardware.precision
                self._encoder = Encoder(
                    model, device=device, precision=precision, trust_remote_code=self._trust_remote_code
                )
            return self._encoder


def _embed(plugin: str, tokens: Tokens, role: Role, exact: bool) -> tuple[np.ndarray, np.ndarray]:
    encoder: Encoder = distributed.get_worker().plugins[plugin].encoder()
    return tokens.rows, in_order(encoder.runtime(sum(map(len, tokens.texts)), role, exact).run([tokens], role))


class DaskEncoder(Encoder):
    """An encoder that tokenises here, and runs the model on a cluster's workers."""

    def __init__(self, cluster: DaskCluster, model: Model, hardware: Hardware, trust_remote_code: bool) -> None:
        if model.is_outside:
            raise SemsearchError(f"{model.name} does not run on a cluster's workers. Leave out --scheduler.")
        super().__init__(model, trust_remote_code=trust_remote_code)
        self._cluster, self._plugin = cluster, _ModelOnWorker(model, hardware, trust_remote_code)
        cluster.register(self._plugin)

    def runtime(self, characters: int, role: Role, exact: bool) -> Runtime:
        return _OnCluster(self._cluster, self._plugin.name, exact)


class _OnCluster(NamedTuple):
    cluster: DaskCluster
    plugin: str
    exact: bool

    def run(self, blocks: Iterable[Tokens], role: Role) -> Outputs:
        def jobs() -> Iterator[tuple[Any, ...]]:
            for block in blocks:
                size = max(_SMALLEST_TASK, len(block) // (TASKS_A_THREAD * self.cluster.threads()))
                for places in np.split(np.arange(len(block)), range(size, len(block), size)):
                    yield self.plugin, block.take(places), role, self.exact

        return self.cluster.map(_embed, jobs())
