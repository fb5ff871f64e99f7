"""Import FAISS, which takes a while and can be broken by its twin package."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from semsearch.errors import SemsearchError, first_line

_QUERIES_A_THREAD = 16


@cache
def load_faiss() -> Any:
    try:
        import faiss

        faiss.IndexFlat  # noqa: B018 (uninstalling one of two FAISS packages leaves an empty module)
    except (ImportError, RuntimeError, AttributeError) as error:
        raise SemsearchError(
            f"FAISS does not load: {first_line(error)}. faiss-cpu and faiss-gpu break each other: run "
            "`pip uninstall faiss-cpu faiss-gpu`, then install semsearch again."
        ) from error
    return faiss


@contextmanager
def threads_for(queries: int) -> Iterator[None]:
    """A few queries are too little work to share out, and idle OpenMP threads spin. The setting is the thread's own."""
    faiss = load_faiss()
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(max(1, min(threads, queries // _QUERIES_A_THREAD)))
    try:
        yield
    finally:
        faiss.omp_set_num_threads(threads)
