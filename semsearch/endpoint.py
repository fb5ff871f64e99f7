"""Reach an OpenAI-compatible endpoint. Its address and key come from the environment alone, and are never shown."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from semsearch.errors import SemsearchError
from semsearch.sequences import shortened

ENDPOINT_PREFIX = "openai:"
_RETRIES = 5


class RequestError(SemsearchError):
    """The endpoint failed on one request, and may yet answer others."""


class RejectedInputError(RequestError):
    """The endpoint works, but does not take this request's text: it may be too long, or filtered."""


def endpoint_client(timeout: float) -> Any:
    """Return the official client, which waits and tries again after a rate limit, a timeout or a server's error."""
    from openai import DefaultHttpxClient, OpenAI

    key, address = os.environ.get("OPENAI_API_KEY", "").strip(), os.environ.get("OPENAI_BASE_URL", "").strip()
    if not (key or address):
        raise SemsearchError(
            "Set OPENAI_BASE_URL to your server's address, such as http://localhost:11434/v1 for Ollama. "
            "For OpenAI itself, set OPENAI_API_KEY."
        )
    if not (key.isascii() and key.isprintable()):
        raise SemsearchError("OPENAI_API_KEY holds a character that no key has. Copy it again.")
    try:
        address = address or "https://api.openai.com/v1"
        http = DefaultHttpxClient(event_hooks={"response": [_mend_status]})
        return OpenAI(api_key=key or "none", base_url=address, timeout=timeout, max_retries=_RETRIES, http_client=http)
    except Exception:  # The HTTP client's error for a bad address has no base but this.
        raise SemsearchError("OPENAI_BASE_URL is not an address like http://localhost:11434/v1.") from None


def _mend_status(response: Any) -> None:
    """llama.cpp and Ollama call an input that is too long a fault of their own, which the client would retry."""
    if response.status_code == 500 and re.search(rb"too large|context (length|size)", response.read()):
        response.status_code = 413


@contextmanager
def endpoint_errors(client: Any) -> Iterator[None]:
    """Turn the client's errors, and those of reading a malformed reply, into ours."""
    import openai

    url = client.base_url
    place = f"The endpoint at {url.host}{f':{url.port}' if url.port else ''}"
    try:
        yield
    except openai.APITimeoutError:
        raise RequestError(f"{place} did not answer within {client.timeout:g} seconds.") from None
    except openai.APIConnectionError:
        raise SemsearchError(f"{place} cannot be reached. Check OPENAI_BASE_URL, and that it is running.") from None
    except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
        raise SemsearchError(f"{place} refused access ({error.status_code}). Check OPENAI_API_KEY.") from None
    except openai.APIStatusError as error:
        said = str(error.body.get("message", error.body) if isinstance(error.body, dict) else error.body)
        said = shortened(said.replace(os.environ.get("OPENAI_API_KEY", "").strip() or "\0", "[key]"), 200).rstrip(".")
        if error.status_code == 404:
            raise SemsearchError(f"{place} answered 404: {said}. Check the model's name and OPENAI_BASE_URL.") from None
        kind = RejectedInputError if error.status_code in (400, 413, 422) else RequestError
        raise kind(f"{place} answered {error.status_code}: {said}.") from None
    except (openai.APIError, ValueError, LookupError, TypeError, AttributeError):
        raise RequestError(f"{place} sent a reply that is not in OpenAI's format. Check OPENAI_BASE_URL.") from None
