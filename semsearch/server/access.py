"""Decide who may use the server, before a request reaches it."""

import hmac
import ipaddress
import socket
from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from semsearch.errors import SemsearchError

MOST_BODY = 1_000_000
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class Access:
    """Who may use the server. Without a token, that is only this machine, under its loopback names.

    The Host header is checked because another site's page can point a name of its own at 127.0.0.1.
    """

    def __init__(self, host: str, token: str | None, other_names: Sequence[str] = ()) -> None:
        self.token = (token or "").strip()
        if not self.token and (other_names or not is_loopback(host)):
            raise SemsearchError(
                f"Serving as {[*other_names, host][0] or 'every address'} lets others read the index, so it needs a "
                "token. Set SEMSEARCH_TOKEN to a long random string, or keep to 127.0.0.1."
            )
        if not (self.token.isascii() and self.token.isprintable()):
            raise SemsearchError("SEMSEARCH_TOKEN must be ASCII, as it travels in an HTTP header.")
        self._other_names = {_host_name(name) for name in other_names} - {""}
        self._names = {host.lower(), socket.gethostname().lower(), *self._other_names} - {""}

    def refusal(self, headers: Headers, path: str) -> tuple[int, str] | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        name = _host_name(host)
        if not (is_loopback(name) or (self.token and (name in self._names or _address(name)))):
            return 403, f"This server does not answer to the name {name!r}. To let it, start it with --allow-host."
        own = origin and origin.partition("://")[2]
        is_own = own and (own.lower() == host.lower() or _host_name(own) in self._other_names)
        # A proxy may have changed the Host header. The browser's own word, which no page can set, then decides.
        if origin is not None and not is_own and headers.get("sec-fetch-site") != "same-origin":
            return 403, "Pages of other sites may not use this server."
        if not path.startswith("/api/"):
            return None
        if headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            return 403, "Pages of other sites may not use this server."
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self.token and not (scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self.token.encode())):
            return 401, "This server needs its token, in the header `Authorization: Bearer TOKEN`."
        return None


class AccessMiddleware:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        async def replay() -> Message:
            return unread.pop(0) if unread else await receive()

        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        refusal, size = self._access.refusal(Headers(scope=scope), scope["path"]), 0
        unread: list[Message] = []
        while not refusal and (not unread or unread[-1].get("more_body")):
            unread.append(await receive())
            if (size := size + len(unread[-1].get("body", b""))) > MOST_BODY:
                refusal = 413, f"The request is over the limit of {MOST_BODY:,} bytes. Send fewer queries at a time."
        if refusal:
            challenge = {"www-authenticate": "Bearer"} if refusal[0] == 401 else None
            return await JSONResponse({"error": refusal[1]}, refusal[0], challenge)(scope, receive, send_safely)
        return await self._app(scope, replay, send_safely)


def is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name.lower() == "localhost"


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _host_name(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
