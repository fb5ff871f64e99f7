"""Expected failures."""


class SemsearchError(Exception):
    """A failure that the user can mend. Its message names the cause and the way out."""


def first_line(error: BaseException) -> str:
    """Shorten another library's exception to what fits in one of our messages."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return text.strip().partition("\n")[0].rstrip(".") or type(error).__name__
