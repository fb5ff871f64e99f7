"""Read mail: single messages, and mailboxes in mbox format."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from email import message_from_bytes, policy
from functools import partial
from io import TextIOWrapper
from itertools import chain
from pathlib import Path
from typing import Any

from semsearch.document import Extract, Heading, Layout
from semsearch.errors import UnreadableError
from semsearch.sources import limits
from semsearch.sources.documents.blocks import Block, Embedded, joined_blocks
from semsearch.sources.documents.html import visible_text
from semsearch.sources.opening import decode, open_within, read_bytes

_HEADERS = ("From", "To", "Cc", "Date")
_BODIES = ("text/plain", "text/html")
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_SEPARATOR = re.compile(
    rb"(?:\xef\xbb\xbf)?From .*\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +(?:\w{3} +\d|\d+ \w{3} ).*\d:\d\d"
)
_QUOTED_FROM = re.compile(rb"^>(?=>*From )")


def parse_eml(path: Path) -> Iterator[Extract | Embedded]:
    message = _parsed(read_bytes(path))
    if not any(name in message for name in (*_HEADERS, "Subject", "Content-Type")):
        raise UnreadableError(path, "it has no mail headers")
    if message.get_content_type() in _ENCRYPTED:
        raise UnreadableError(path, "it is encrypted")
    return _message(message)


def parse_mbox(path: Path) -> Iterator[list[Extract | Embedded]]:
    """Yield the parts of each message."""
    lines, size = list[bytes](), 0
    # Latin-1 keeps every byte, and reading as text splits at every kind of line end.
    with TextIOWrapper(open_within(path, limits.unpacked_limit(path.stat().st_size)), "latin-1", newline="") as file:
        texts = chain(iter(partial(file.readline, limits.TEXT_BYTES + 1), ""), ["From - Thu Jan 1 0:00"])
        for line in (text.encode("latin-1") for text in texts):
            if not _SEPARATOR.match(line[:200]):
                limits.refuse_over(size := size + len(line), limits.TEXT_BYTES, path, "one of its messages is")
                lines.append(_QUOTED_FROM.sub(b"", line))
            elif any(map(bytes.strip, lines)):
                if not (message := _parsed(b"".join(lines))).keys():
                    raise UnreadableError(path, "it is not a mailbox in mbox format")
                yield list(_message(message))
                lines, size = [], 0


def _parsed(data: bytes) -> Any:
    if b"\0" in data[:4]:  # Saved again in UTF-16.
        data = decode(data, None).encode()
    return message_from_bytes(data.removeprefix(BOM_UTF8).lstrip(), policy=policy.default)


def _message(message: Any) -> Iterator[Extract | Embedded]:
    """Yield the subject and the headers that a mail program shows, then the body and the attachments."""
    subject, *values = (_header(message, name) for name in ("Subject", *_HEADERS))
    headers = {name: value for name, value in zip(_HEADERS, values, strict=True) if value}
    blocks = [Block(subject, 1), *(Block(f"{name}: {value}", gap="\n") for name, value in headers.items())]
    metadata = {name.lower(): value for name, value in {"Subject": subject, **headers}.items() if value}
    with suppress(AttributeError, ValueError, TypeError):
        metadata["date"] = message["Date"].datetime.isoformat()
    yield replace(joined_blocks(blocks), metadata=metadata)
    yield from _body(message)


def _header(message: Any, name: str) -> str:
    """Decode a header as plain text, which unlike a list of addresses cannot be malformed."""
    values = (value for key, value in message.raw_items() if key.lower() == name.lower())
    texts = (decode(value.encode("ascii", "surrogateescape"), message.get_content_charset()) for value in values)
    return ", ".join(" ".join(policy.default.header_fetch_parse("Subject", text).split()) for text in texts)


def _has_own_text(parts: list[Extract | Embedded]) -> bool:
    """An attachment's name, which is a heading, does not count."""
    return any(isinstance(each, Extract) and each.text and not each.layout.headings for each in parts)


def _body(part: Any) -> Iterator[Extract | Embedded]:
    kind, name = part.get_content_type(), part.get_filename()
    if kind in _ENCRYPTED:
        yield Extract("", unread=("a message in it is encrypted",))
    elif kind == "message/rfc822":
        yield from (each for inner in part.get_payload() for each in _message(inner))
    elif kind == "multipart/alternative" and part.is_multipart():
        versions = [list(_body(each)) for each in part.get_payload() if each.get_content_type() != "text/calendar"]
        yield from max(reversed(versions), key=_has_own_text, default=[])
    elif part.is_multipart():
        yield from (each for inner in part.get_payload() for each in _body(inner))
    elif kind.startswith(("text/", "multipart/")) and not (name and (part.is_attachment() or kind not in _BODIES)):
        text = decode(part.get_payload(decode=True), part.get_content_charset())
        if kind == "text/html":
            text = visible_text(text).text
        elif str(part.get_param("format")).lower() == "flowed":
            text = text.replace(" \n", "" if str(part.get_param("delsp")).lower() == "yes" else " ")
        yield Extract(text.strip())
    elif name and not kind.endswith("-signature") and (part.is_attachment() or not kind.startswith("image/")):
        yield Extract(name, Layout([Heading(0, 2, name)]))
        yield Embedded(name, part.get_payload(decode=True))
