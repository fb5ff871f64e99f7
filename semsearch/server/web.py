"""Run the page and the HTTP API."""

import logging
import os
import socket
from collections.abc import Sequence

from semsearch.errors import SemsearchError, first_line, needing_extra
from semsearch.index import Searchable

with needing_extra("server"):
    import uvicorn

    from semsearch.server.access import Access
    from semsearch.server.api import create_app

log = logging.getLogger(__name__)

_LONGEST_HEAD = 300_000  # An address may hold a long query, at up to twelve bytes a character.


def serve_http(
    index: Searchable,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    allow_hosts: Sequence[str] = (),
) -> None:
    """Answer requests until interrupted. Any other `host` than a loopback one needs a `token`."""
    app = create_app(index, Access(host, token, allow_hosts))
    with _listening(host, port) as listener:
        index.warm_up()
        name = socket.gethostname() if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        log.info("Serving %s at http://%s:%d", ", ".join(index.paths), name, listener.getsockname()[1])
        config = uvicorn.Config(
            app,
            log_level="warning",  # An access log would hold everyone's queries.
            ws="none",
            proxy_headers=False,
            server_header=False,
            h11_max_incomplete_event_size=_LONGEST_HEAD,
            timeout_graceful_shutdown=5,
        )
        uvicorn.Server(config).run([listener])


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (os.strerror(error.errno) if error.errno and error.errno > 0 else first_line(error)).lower()
        raise SemsearchError(f"Cannot listen on {host}:{port}: {cause}. Choose another --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Else each answer's body waits 40 ms for its head.
    return listener
