"""Expected failures, which the command line reports in one message."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class SemsearchError(Exception):
    """A failure that the user can mend. Its message names the cause and the way out."""


def first_line(error: BaseException) -> str:
    """Shorten another library's exception to what fits in one of our messages."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return text.strip().partition("\n")[0].rstrip(".") or type(error).__name__


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional extra, so that a missing one gives an error that names the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SemsearchError(
            f"This needs {error.name}, which comes with an extra: pip install 'semsearch[{extra}]'"
        ) from error


class UnreadableError(SemsearchError):
    """A file that gives no documents. In a folder it is skipped, and the reason is reported."""

    def __init__(self, path: object, reason: str, may_pass: bool = False) -> None:
        super().__init__(f"Cannot read {path}: {reason}.")
        self._path, self.reason, self.may_pass = path, reason, may_pass
        """Whether the same bytes might be read another time."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self._path), self.reason, self.may_pass)


class NotATableError(UnreadableError):
    """A file that is no table, but may still be a document, such as a JSON file of settings."""


class ClusterError(SemsearchError):
    """A Dask cluster cannot do its work just now. The request itself was not at fault."""


class NoDocumentError(SemsearchError):
    def __init__(self, id: str) -> None:
        super().__init__(f"No document has the id {id!r}. Search again, and use the id of a hit.")
