"""The query command."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import semsearch
from semsearch.cli.options import (
    LOADING,
    IndexesOption,
    JsonOption,
    ModeOption,
    RerankerOption,
    RerankOption,
    SchedulerOption,
    open_indexes,
    with_options,
)
from semsearch.cli.output import notice, print_json, printable

_INDENT = "   "


@with_options(LOADING)
def query(
    words: Annotated[list[str] | None, Argument(metavar="TEXT", help="What to search for, in any language.")] = None,
    k: Annotated[int, Option("-k", min=0, help="How many hits.")] = 10,
    mode: ModeOption = "hybrid",
    where: Annotated[
        list[str] | None, Option(metavar="COND", help="A filter such as lang=de or year>=2020. Repeatable.")
    ] = None,
    path: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Search only matching ids; !GLOB excludes them. Repeatable.")
    ] = None,
    per_document: Annotated[int, Option(min=0, help="The most hits from one document; 0 for no cap.")] = 1,
    min_similarity: Annotated[float | None, Option(min=-1, max=1, help="Drop hits with a lower cosine.")] = None,
    rerank: RerankOption = False,
    reranker: RerankerOption = None,
    queries: Annotated[
        str | None, Option(metavar="FILE", help="A file with one query a line, or a table with id and text.")
    ] = None,
    index: IndexesOption = None,
    scheduler: SchedulerOption = None,
    json: JsonOption = False,
    **options: Any,
) -> None:
    """Print the passages that best answer a query."""
    if bool(words) == (queries is not None):
        raise BadParameter("Give either a query or --queries FILE.")
    with open_indexes(index, scheduler, **options) as opened:
        texts = {"": " ".join(words or ())} if queries is None else _read(queries)
        opened.check_fields(where)
        limits: dict[str, Any] = {"per_document": per_document, "min_similarity": min_similarity}
        results = opened.search_many(
            texts.values(), k, mode=mode, where=where, path=path, rerank=reranker or rerank, **limits
        )
    for (id, asked), hits in zip(texts.items(), results, strict=True):
        if json:
            for hit in hits:
                print_json(asdict(hit) if queries is None else {"query_id": id, **asdict(hit)})
        else:
            _print_hits(hits, asked, len(opened.paths) > 1, title=None if queries is None else f"Query {id}: {asked}")


def _read(location: str) -> dict[str, str]:
    from semsearch.sources import read_queries

    if not (queries := read_queries(location)):
        raise semsearch.SemsearchError(f"{location} holds no queries.")
    return queries


def _print_hits(hits: Sequence["semsearch.Hit"], query: str, names_index: bool, title: str | None = None) -> None:
    from rich.console import Console
    from rich.text import Text

    from semsearch.index import excerpt

    console = Console()
    if title:
        console.print(Text(_on_one_line(title), "bold underline"), soft_wrap=True)
    if not hits:
        notice("No hits.")
    elif all(hit.weak for hit in hits):
        notice("Nothing seems to be about this. These are only the closest passages.")
    for rank, hit in enumerate(hits, 1):
        place = f":{hit.line}" if hit.line else f", page {hit.page}" if hit.page else ""
        header = Text.assemble(f"{rank}. ", (_on_one_line(hit.id) + place, "bold cyan"))
        if hit.heading:
            header.append(f"  {_on_one_line(hit.heading)}", "bold")
        if hit.similarity is not None:
            header.append(f"  (similarity {hit.similarity:.2f})", "dim")
        if names_index:
            header.append(f"  in {_on_one_line(Path(hit.index).name)}", "dim")
        console.print(header, soft_wrap=True)
        pieces = ((printable(text), "bold yellow" if matches else "") for text, matches in excerpt(hit, query))
        shown, width = Text.assemble(*pieces), max(20, min(console.width, 100) - len(_INDENT))
        for line in shown.split() if "\n" in shown else shown.wrap(console, width):
            line.rstrip()
            console.print(Text(_INDENT) + line, soft_wrap=True)
        console.print()


def _on_one_line(text: str) -> str:
    return printable(" ".join(text.split()))
