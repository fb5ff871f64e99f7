"""The commands that keep an index open for others."""

import os
from typing import Annotated, Any

from typer import Option

from semsearch.cli.options import LOADING, IndexesOption, SchedulerOption, open_indexes, with_options


@with_options(LOADING)
def serve(
    host: Annotated[str, Option(help="The address to listen on. All but loopback need SEMSEARCH_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on; 0 picks a free one.")] = 8000,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another host name that the server answers to. Repeatable.")
    ] = None,
    paths: IndexesOption = None,
    scheduler: SchedulerOption = None,
    **options: Any,
) -> None:
    """Serve a search page and an HTTP API."""
    from semsearch.server.web import serve_http

    with open_indexes(paths, scheduler, **options) as index:
        serve_http(index, host, port, os.environ.get("SEMSEARCH_TOKEN"), allow_host or ())


@with_options(LOADING)
def mcp(paths: IndexesOption = None, scheduler: SchedulerOption = None, **options: Any) -> None:
    """Let an assistant search the index, over MCP on stdin and stdout."""
    from semsearch.server.mcp_tools import create_server

    with open_indexes(paths, scheduler, **options) as index:
        create_server(index).run()
