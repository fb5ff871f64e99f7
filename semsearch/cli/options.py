"""Options that several commands share."""

import os
from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Option

import semsearch
from semsearch.choices import Device, Mode, Precision
from semsearch.cli.output import notice

C = TypeVar("C", bound=Callable[..., None])

DEFAULT_INDEX = Path("indexes/default")

IndexOption = Annotated[Path, Option("--index", envvar="SEMSEARCH_INDEX", metavar="PATH", help="The index folder.")]
IndexesOption = Annotated[
    list[Path] | None,
    Option(
        "--index", metavar="PATH", help="The index folder; by default $SEMSEARCH_INDEX, or indexes/default. Repeatable."
    ),
]
SchedulerOption = Annotated[str | None, Option(metavar="ADDRESS", help="Work on this Dask scheduler's workers.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON Lines, and nothing else, on stdout.")]
ModeOption = Annotated[Mode, Option(help="Rank by meaning (dense), by words (keyword), or by both (hybrid).")]
RerankOption = Annotated[bool, Option("--rerank", help="Reorder the best hits with a cross-encoder.")]
RerankerOption = Annotated[str | None, Option(metavar="MODEL", help="Rerank with this cross-encoder.")]

_Group = dict[str, tuple[Any, Any]]
"""Options by name, each with its type and its default."""
LOADING: _Group = {
    "device": (Annotated[Device, Option(help="Where the model runs. auto uses a CUDA GPU for large jobs.")], "auto"),
    "precision": (
        Annotated[Precision, Option(help="auto is int8 for bulk work on the CPU, and fp16 on a GPU.")],
        "auto",
    ),
    "trust_remote_code": (Annotated[bool, Option("--trust-remote-code", help="Let a model run its own code.")], False),
}
TABLE_COLUMNS: _Group = {
    "text": (Annotated[list[str] | None, Option(metavar="COL", help="A table's text column. Repeatable.")], None),
    "id": (Annotated[str | None, Option(metavar="COL", help="A table's id column.")], None),
}
EXAMPLE_COLUMNS: _Group = {
    name: (Annotated[kind | None, Option(metavar=metavar, help=help)], None)
    for name, kind, metavar, help in (
        ("anchor", str, "COL", "The column of each pair's first text."),
        ("positive", str, "COL", "The column of each pair's second text."),
        ("negative", list[str], "COL", "A column of texts that do not match the first. Repeatable."),
        ("score", str, "COL", "The column that says how alike a pair's texts are."),
        ("label", str, "COL", "The column that says whether a pair's texts match."),
        ("positive_label", str, "LABEL", "The label that means a match."),
    )
}


def open_indexes(paths: list[Path] | None, scheduler: str | None, **loading: Any) -> "semsearch.Searchable":
    """One shard may be searched by itself, with a notice."""
    paths = paths or [Path(os.environ.get("SEMSEARCH_INDEX") or DEFAULT_INDEX)]
    if scheduler or paths[1:]:
        return semsearch.Index.open_many(paths, scheduler=scheduler, **loading)
    if (index := semsearch.Index.open(paths[0], **loading)).shard:
        notice(f"This index is only shard {index.shard}. To search all documents, name every shard with --index.")
    return index


def with_options(*groups: _Group) -> Callable[[C], C]:
    """Add groups of options to a command, which takes them as `**options`. Its own options take precedence."""

    def add(command: Any) -> Any:
        own = {name: each for name, each in signature(command).parameters.items() if each.kind != each.VAR_KEYWORD}
        for name, (kind, default) in (option for group in groups for option in group.items()):
            own.setdefault(name, Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind))
        command.__signature__ = signature(command).replace(parameters=list(own.values()))
        command.__annotations__ = {name: each.annotation for name, each in own.items()}
        return command

    return add
