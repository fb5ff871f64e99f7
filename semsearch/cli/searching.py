"""The query command."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, BadParameter, Option

import semsearch
from semsearch.cli.options import (
    DEFAULT_INDEX,
    DeviceOption,
    IndexOption,
    JsonOption,
    ModeOption,
    PrecisionOption,
    TrustOption,
)
from semsearch.cli.output import print_json


def query(
    words: Annotated[list[str] | None, Argument(metavar="TEXT", help="What to search for, in any language.")] = None,
    k: Annotated[int, Option("-k", min=0, help="How many hits.")] = 10,
    mode: ModeOption = "hybrid",
    where: Annotated[
        list[str] | None, Option(metavar="COND", help="A filter such as lang=de or year>=2020. Repeatable.")
    ] = None,
    path: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Only ids that match, or with !GLOB, that do not. Repeatable.")
    ] = None,
    per_document: Annotated[int, Option(min=0, help="The most hits from one document; 0 for no cap.")] = 1,
    min_similarity: Annotated[float | None, Option(min=-1, max=1, help="Drop hits with a lower cosine.")] = None,
    rerank: Annotated[bool, Option("--rerank", help="Order the best hits again with a cross-encoder.")] = False,
    reranker: Annotated[str | None, Option(metavar="MODEL", help="Rerank with this cross-encoder.")] = None,
    queries: Annotated[
        str | None, Option(metavar="FILE", help="A query a line, or a table with id and text columns.")
    ] = None,
    index: IndexOption = DEFAULT_INDEX,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    trust_remote_code: TrustOption = False,
    json: JsonOption = False,
) -> None:
    """Print the passages that best answer a query."""
    if bool(words) == (queries is not None):
        raise BadParameter("Give either a query or --queries FILE.")
    with semsearch.Index.open(index, device=device, precision=precision, trust_remote_code=trust_remote_code) as opened:
        texts = {"": " ".join(words or ())} if queries is None else _read(queries)
        opened.check_fields(where)
        results = opened.search_many(
            list(texts.values()),
            k,
            mode=mode,
            where=where,
            path=path,
            per_document=per_document,
            min_similarity=min_similarity,
            rerank=reranker or rerank,
        )
    for (id, asked), hits in zip(texts.items(), results, strict=True):
        if json:
            for hit in hits:
                print_json(asdict(hit) if queries is None else {"query_id": id, **asdict(hit)})
        else:
            from semsearch.cli.hits import print_hits

            print_hits(hits, asked, title=None if queries is None else f"Query {id}: {asked}")


def _read(location: str) -> dict[str, str]:
    from semsearch.sources.queries import read_queries

    if not (queries := read_queries(location)):
        raise semsearch.SemsearchError(f"{location} holds no queries.")
    return queries
