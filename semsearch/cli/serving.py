"""The commands that keep an index open for others."""

import os
from typing import Annotated

from typer import Option

import semsearch
from semsearch.cli.options import DEFAULT_INDEX, DeviceOption, IndexOption, PrecisionOption, TrustOption


def serve(
    host: Annotated[str, Option(help="Any but a loopback address needs a token in SEMSEARCH_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name under which it is reached. Repeatable.")
    ] = None,
    path: IndexOption = DEFAULT_INDEX,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    trust_remote_code: TrustOption = False,
) -> None:
    """Serve a search page and an HTTP API."""
    from semsearch.server import web

    with semsearch.Index.open(path, device=device, precision=precision, trust_remote_code=trust_remote_code) as index:
        web.serve(index, host, port, os.environ.get("SEMSEARCH_TOKEN"), allow_host or ())


def mcp(
    path: IndexOption = DEFAULT_INDEX,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    trust_remote_code: TrustOption = False,
) -> None:
    """Let an assistant search the index, over MCP on stdin and stdout."""
    from semsearch.server.tools import create_server

    with semsearch.Index.open(path, device=device, precision=precision, trust_remote_code=trust_remote_code) as index:
        create_server(index).run()
