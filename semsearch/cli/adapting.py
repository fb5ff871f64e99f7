"""The `questions` and `adapt` commands."""

from dataclasses import asdict
from typing import Annotated, Any

from typer import Exit, Option

import semsearch
from semsearch.cli.options import DEFAULT_INDEX, LOADING, IndexOption, JsonOption, with_options
from semsearch.cli.output import counted, print_json, printable
from semsearch.cli.training import REJECTED, print_comparison

_LOADING = {name: option for name, option in LOADING.items() if name != "precision"}


@with_options(_LOADING)
def questions(
    generator: Annotated[
        str, Option(metavar="MODEL", help="openai:NAME at OPENAI_BASE_URL, or a Hugging Face name or folder.")
    ],
    out: Annotated[str, Option(metavar="FILE", help="The table to write. A rerun goes on where it stopped.")],
    per_passage: Annotated[int, Option(min=1, max=20, help="How many questions to ask for.")] = 1,
    max_passages: Annotated[int | None, Option(min=1, help="Ask about a sample of this many passages.")] = None,
    concurrency: Annotated[int, Option(min=1, max=256, help="Requests to an endpoint at a time.")] = 4,
    timeout: Annotated[float, Option(min=0.01, help="Seconds to wait for an endpoint's reply.")] = 120,
    index: IndexOption = DEFAULT_INDEX,
    json: JsonOption = False,
    **options: Any,
) -> None:
    """Have a language model write questions about the index's passages, for `adapt` and `eval`."""
    limits: dict[str, Any] = {"per_passage": per_passage, "max_passages": max_passages, "concurrency": concurrency}
    report = semsearch.write_questions(index, generator, out, timeout=timeout, **limits, **options)
    if json:
        print_json(asdict(report))
        return
    dropped = [
        f"{count:,} {kind}" for kind in ("empty", "refused", "copied", "failed") if (count := getattr(report, kind))
    ]
    print(
        f"Wrote {counted(report.questions, 'question')} about {counted(report.passages, 'passage')}."
        + f" The table had {report.earlier:,} already." * bool(report.earlier)
        + f" Dropped: {', '.join(dropped)}." * bool(dropped)
    )


@with_options(_LOADING)
def adapt(
    questions: Annotated[str | None, Option(metavar="TABLE", help="Also train on its question and id.")] = None,
    minutes: Annotated[
        float | None, Option(help="The most time for training and judging; by default 12, or 3 on a GPU.")
    ] = None,
    out: Annotated[str | None, Option(metavar="DIR", help="Keep a copy of a better model here.")] = None,
    index: IndexOption = DEFAULT_INDEX,
    json: JsonOption = False,
    **options: Any,
) -> None:
    """Train the index's model on its own passages, and change to it if it is better. Exits with 3 if it is not."""
    result = semsearch.adapt(index, questions, minutes=minutes, out=out, **options)
    if json:
        print_json(asdict(result))
    else:
        print_comparison(result)
        done = "The index now uses the adapted model."
        print(done if result.saved else printable(f"No better model: {result.reason}. The index is unchanged."))
    if not result.saved:
        raise Exit(REJECTED)
