"""Expected failures."""

from collections.abc import Iterator
from contextlib import contextmanager


class SemsearchError(Exception):
    """A failure that the user can mend. Its message names the cause and the way out."""


def first_line(error: BaseException) -> str:
    """Shorten another library's exception to what fits in one of our messages."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return text.strip().partition("\n")[0].rstrip(".") or type(error).__name__


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Stand around the imports that only an extra brings."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SemsearchError(
            f"This needs {error.name}, which comes with an extra: pip install 'semsearch[{extra}]'"
        ) from error
