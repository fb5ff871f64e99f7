"""Embed on the workers of a Dask cluster."""

import logging
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.choices import Role
from semsearch.devices import Hardware
from semsearch.encoding.base import Outputs, Runtime, in_order
from semsearch.encoding.encoder import Encoder
from semsearch.encoding.models.folder import model_files
from semsearch.encoding.models.identity import Model
from semsearch.encoding.tokens import Tokens
from semsearch.errors import SemsearchError, first_line, needing_extra

with needing_extra("cluster"):
    import distributed

log = logging.getLogger(__name__)

WAIT_SECONDS = 60
_TASKS_A_THREAD = 4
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


def _embed(plugin: str, tokens: Tokens, role: Role) -> np.ndarray:
    encoder: Encoder = distributed.get_worker().plugins[plugin].encoder()
    return in_order(encoder.runtime(sum(map(len, tokens.texts)), role, exact=False).run([tokens], role))


class DaskCluster:
    """A connection to a scheduler, which runs a task again elsewhere if its worker dies."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._plugins: list[str] = []
        try:
            self._client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise SemsearchError(
                f"No Dask scheduler answers at {address} ({first_line(error)}). Start one with `dask scheduler`."
            ) from error

    def share(self, model: Model, hardware: Hardware, trust_remote_code: bool) -> str:
        plugin = _ModelOnWorker(model, hardware, trust_remote_code)
        try:
            self._client.register_plugin(plugin)
        except Exception as error:  # Whatever a worker raised on unpacking it.
            raise self._failure(error) from error
        self._plugins.append(plugin.name)
        return plugin.name

    def embed(self, plugin: str, tokens: Tokens, role: Role) -> np.ndarray:
        try:
            size = max(_SMALLEST_TASK, len(tokens) // (_TASKS_A_THREAD * self._threads()))
            parts = map(tokens.take, np.split(np.arange(len(tokens)), range(size, len(tokens), size)))
            futures = [self._client.submit(_embed, plugin, part, role, pure=False) for part in parts]
            while True:
                try:
                    return np.vstack([future.result(timeout=5) for future in futures])
                except TimeoutError:
                    self._threads()
        except SemsearchError:
            raise
        except Exception as error:  # A task's own exception, or one of Dask's many for a lost connection.
            raise self._failure(error) from error

    def close(self) -> None:
        if self._client.status == "running":
            for name in self._plugins:
                self._client.unregister_worker_plugin(name)
        self._client.close()

    def _threads(self) -> int:
        """Count the workers' threads. With none, Dask would wait for ever."""
        for waited in range(WAIT_SECONDS):
            if threads := sum(self._client.nthreads().values()):
                return int(threads)
            if not waited:
                log.info("Waiting for a worker to join %s.", self._address)
            time.sleep(1)
        raise SemsearchError(
            f"The scheduler at {self._address} has no workers. Start one with `dask worker`, and run again."
        )

    def _failure(self, error: Exception) -> SemsearchError:
        return SemsearchError(
            f"Embedding on {self._address} failed: {first_line(error)}. Check that the scheduler is up and that every "
            "worker has this version of semsearch. What was committed is kept."
        )


class DaskEncoder(Encoder):
    """An encoder that tokenises here, and runs the model on a cluster's workers."""

    def __init__(self, cluster: DaskCluster, model: Model, hardware: Hardware, trust_remote_code: bool) -> None:
        super().__init__(model, trust_remote_code=trust_remote_code)
        self._cluster, self._plugin = cluster, cluster.share(model, hardware, trust_remote_code)

    def runtime(self, characters: int, role: Role, exact: bool) -> Runtime:
        return self

    def run(self, blocks: Iterable[Tokens], role: Role) -> Outputs:
        return ((block.rows, self._cluster.embed(self._plugin, block, role)) for block in blocks)
