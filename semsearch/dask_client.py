"""A connection to a Dask scheduler. Dask moves the data, places the tasks, and runs them again if a worker dies."""

import logging
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from semsearch.errors import ClusterError, SemsearchError, first_line, needing_extra

with needing_extra("cluster"):
    import distributed

log = logging.getLogger(__name__)

T = TypeVar("T")
WAIT_SECONDS = 60
TASKS_A_THREAD = 4
PATIENCE = 2  # Seconds, after which a caller looks whether any worker is left to do its task.


def worker_address() -> str:
    """Return that of the worker that runs the current task."""
    return str(distributed.get_worker().address)


class DaskCluster:
    def __init__(self, address: str) -> None:
        self.address = address
        self._plugins: list[str] = []
        try:
            self.client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise SemsearchError(
                f"No Dask scheduler answers at {address} ({first_line(error)}). Start one with `dask scheduler`."
            ) from error

    def register(self, plugin: Any) -> None:
        """Give every worker a plugin, until this connection is closed."""
        with self.failures():
            self.client.register_plugin(plugin)
        self._plugins.append(plugin.name)

    def submit(self, function: Callable[..., Any], *arguments: Any, **placement: Any) -> Any:
        with self.failures():
            return self.client.submit(function, *arguments, key=f"semsearch-{secrets.token_hex(8)}", **placement)

    def result(self, future: Any, check: Callable[[], object] | None = None) -> Any:
        """Wait for a task. Dask would wait for ever for a worker, so now and then `check` may raise."""
        with self.failures():
            while True:
                try:
                    return future.result(timeout=PATIENCE)
                except TimeoutError:
                    if future.status == "error":
                        raise
                    (check or self.threads)()

    def map(self, function: Callable[..., T], jobs: Iterable[Sequence[Any]]) -> Iterator[T]:
        """Yield the results in order. Only a few jobs are taken ahead."""
        ahead, futures = TASKS_A_THREAD * self.threads(), deque[Any]()
        for arguments in jobs:
            futures.append(self.submit(function, *arguments))
            if len(futures) > ahead:
                yield self.result(futures.popleft())
        yield from map(self.result, futures)

    def broadcast(self, value: Any) -> Any:
        """Copy a value to every worker, and return what stands for it among a task's arguments."""
        self.threads()
        with self.failures():
            return self.client.scatter([value], broadcast=True, hash=False)[0]

    def threads(self) -> int:
        """Count the workers' threads, waiting a while if there are none."""
        for waited in range(WAIT_SECONDS):
            with self.failures():
                if threads := sum(self.client.nthreads().values()):
                    return int(threads)
            if not waited:
                log.info("Waiting for a worker to join %s.", self.address)
            time.sleep(1)
        raise SemsearchError(
            f"The scheduler at {self.address} has no workers. Start one with `dask worker`, and run again."
        )

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except SemsearchError:
            raise
        except Exception as error:  # A task's own exception, or one of Dask's many for a lost connection.
            raise ClusterError(
                f"The work on {self.address} failed: {first_line(error)}. Check that the scheduler is up and that "
                "every worker has this version of semsearch. What was committed is kept."
            ) from error

    def close(self) -> None:
        if self.client.status == "running":
            for name in self._plugins:
                self.client.unregister_worker_plugin(name)
        self.client.close()
