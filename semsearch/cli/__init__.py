"""The command line: parse, call, print."""

import atexit
import gc
import logging
import os
import sys

import typer

from semsearch.cli import adapting, indexing, mining, searching, serving, training
from semsearch.cli.output import Notices, printable
from semsearch.errors import SemsearchError, first_line

app = typer.Typer(
    name="semsearch",
    help="Index a folder and search it by meaning, in any language.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(indexing.index)
app.command()(searching.query)
app.command()(indexing.remove)
app.command()(indexing.info)
app.command()(indexing.backup)
app.command()(adapting.adapt)
app.command()(adapting.questions)
app.command()(training.train)
app.command("eval")(training.evaluate)
app.command()(mining.paraphrases)
app.command()(mining.dedup)
app.command()(mining.align)
app.command()(mining.cluster)
app.command()(mining.classify)
app.command()(mining.similarity)
app.command()(mining.embed)
app.command()(serving.serve)
app.command()(serving.mcp)


def main() -> None:
    """Run a command. Expected failures end here, as one message; bugs keep their tracebacks."""
    log = logging.getLogger("semsearch")
    log.addHandler(Notices())
    log.setLevel(logging.INFO)
    log.propagate = False
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if hasattr(sys.stdout, "reconfigure"):  # Windows pipes default to a code page that lacks most scripts.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    gc.set_threshold(50_000)  # A tenth of a short command's time would go to collecting, during imports and at exit.
    atexit.register(gc.freeze)
    try:
        app(prog_name="semsearch")
    except SemsearchError as error:
        sys.exit(f"Error: {printable(str(error))}")
    except OSError as error:
        sys.exit(printable(f"Error: {first_line(error)}{f': {error.filename}' if error.filename else ''}."))
