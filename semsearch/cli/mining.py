"""The commands that compare many texts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Context, Option

import semsearch
from semsearch.cli.options import (
    DEFAULT_INDEX,
    LOADING,
    TABLE_COLUMNS,
    IndexOption,
    JsonOption,
    SchedulerOption,
    with_options,
)
from semsearch.cli.output import counted, notice, print_columns, print_json
from semsearch.sequences import shortened

_SHOWN = 20
_SOURCE = "A table, a text file with one item a line, or a folder."

SourceArgument = Annotated[str, Argument(metavar="SOURCE", help=_SOURCE)]
SourceOrIndex = Annotated[str | None, Argument(metavar="SOURCE", help=f"{_SOURCE} By default, the index.")]
ModelOption = Annotated[str | None, Option(help="A Hugging Face name, a folder or openai:NAME.")]
OutOption = Annotated[str | None, Option(metavar="FILE", help="Write a table; its extension picks the format.")]
ForceOption = Annotated[bool, Option("--force", help="Replace output files that exist.")]
ThresholdOption = Annotated[float | None, Option(help="The lowest cosine for a match. The default suits the model.")]
CalibrateOption = Annotated[str | None, Option(metavar="LABELLED", help="Choose the threshold from labelled pairs.")]
MinPrecisionOption = Annotated[
    float, Option(metavar="P", help="With --calibrate: the share of matches that must be right.")
]


@with_options(TABLE_COLUMNS, LOADING)
def paraphrases(
    context: Context,
    source: SourceOrIndex = None,
    threshold: ThresholdOption = None,
    calibrate: CalibrateOption = None,
    min_precision: MinPrecisionOption = 0.9,
    max_pairs: Annotated[int, Option(help="List at most this many pairs, and say if there are more.")] = 1_000_000,
    out: OutOption = None,
    force: ForceOption = False,
    model: ModelOption = None,
    scheduler: SchedulerOption = None,
    index: IndexOption = DEFAULT_INDEX,
    json: JsonOption = False,
    **options: Any,
) -> None:
    """List the pairs of items that mean the same, across languages too."""
    _print_pairs(semsearch.paraphrases(**_arguments(context)), json, out)


@with_options(TABLE_COLUMNS, LOADING)
def dedup(
    context: Context,
    source: SourceOrIndex = None,
    against: Annotated[str | None, Option(metavar="SOURCE", help="Remove only what repeats this set.")] = None,
    threshold: ThresholdOption = None,
    calibrate: CalibrateOption = None,
    min_precision: MinPrecisionOption = 0.9,
    translations: Annotated[bool, Option("--translations", help="Count a translation as a duplicate.")] = False,
    judge: Annotated[str | None, Option(metavar="MODEL", help="The entailment model that confirms removals.")] = None,
    out: Annotated[str | None, Option(metavar="FILE", help="Write the rows that stay: kept and review.")] = None,
    report: Annotated[str | None, Option(metavar="FILE", help="Write each pair found, with its reason.")] = None,
    force: ForceOption = False,
    model: ModelOption = None,
    scheduler: SchedulerOption = None,
    index: IndexOption = DEFAULT_INDEX,
    json: JsonOption = False,
    **options: Any,
) -> None:
    """Find duplicates. A close pair that is not shown to say the same stays, for review."""
    decisions = semsearch.dedup(**_arguments(context))
    if json:
        return _print_all(decisions)
    found = [(d.status, d.id, f"like {d.duplicate_of}", d.reason) for d in decisions if d.status != "kept"]
    _print_rows(found, is_written=bool(out or report))
    counts = Counter(decision.status for decision in decisions)
    print(f"{counts['kept']:,} kept, {counts['review']:,} for review, {counts['removed']:,} removed.")
    if counts["removed"] and not out:
        notice("The input is unchanged. --out FILE writes it without the duplicates.")
    return None


@with_options(TABLE_COLUMNS, LOADING)
def align(
    context: Context,
    left: Annotated[str, Argument(metavar="LEFT", help=_SOURCE)],
    right: Annotated[str, Argument(metavar="RIGHT", help="Another such source, in another language.")],
    threshold: Annotated[float | None, Option(help="The lowest margin score for a pair. By default 1.27.")] = None,
    out: OutOption = None,
    force: ForceOption = False,
    model: ModelOption = None,
    scheduler: SchedulerOption = None,
    json: JsonOption = False,
    **options: Any,
) -> None:
    """Find the translations between two sets of sentences."""
    _print_pairs(semsearch.align(**_arguments(context)), json, out)


@with_options(TABLE_COLUMNS, LOADING)
def cluster(
    context: Context,
    source: SourceOrIndex = None,
    clusters: Annotated[
        int | None, Option(metavar="N", help="How many. By default, the number that fits best.")
    ] = None,
    out: OutOption = None,
    plot: Annotated[str | None, Option(metavar="FILE", help="Draw a map: PNG, SVG or PDF.")] = None,
    force: ForceOption = False,
    model: ModelOption = None,
    index: IndexOption = DEFAULT_INDEX,
    json: JsonOption = False,
    **options: Any,
) -> None:
    """Group items by subject, and name each group."""
    members = semsearch.cluster(**_arguments(context))
    if json:
        _print_all(members)
    else:
        sizes = Counter((member.cluster, member.label) for member in members if member.cluster is not None)
        print_columns(
            [("cluster", "items", "label"), *((n, size, label) for (n, label), size in sorted(sizes.items()))]
        )


@with_options(TABLE_COLUMNS, LOADING)
def classify(
    context: Context,
    source: SourceArgument,
    examples: Annotated[str, Option(metavar="TABLE", help="A few texts for each label.")],
    label: Annotated[str | None, Option(metavar="COL", help="The examples' label column.")] = None,
    out: OutOption = None,
    force: ForceOption = False,
    model: ModelOption = None,
    json: JsonOption = False,
    **options: Any,
) -> None:
    """Label items from a few examples, with no training."""
    predictions = semsearch.classify(**_arguments(context))
    if json:
        _print_all(predictions)
    else:
        _print_rows([(p.id, p.label or "", f"{p.score:.3f}" if p.label else "") for p in predictions], bool(out))


@with_options(LOADING)
def similarity(
    texts: Annotated[list[str], Argument(metavar="TEXT", help="The first text is compared with each of the others.")],
    model: ModelOption = None,
    json: JsonOption = False,
    **options: Any,
) -> None:
    """Print the cosine between texts."""
    if len(texts) < 2:
        raise BadParameter("Give at least two texts.")
    first, *others = texts
    for other, score in zip(others, semsearch.similarity(first, others, model=model, **options), strict=True):
        if json:
            print_json({"left": first, "right": other, "score": score})
        else:
            print_columns([(f"{score:.3f}", shortened(other))])


@with_options(TABLE_COLUMNS, LOADING)
def embed(
    context: Context,
    source: SourceArgument,
    out: Annotated[str, Option(metavar="FILE", help="A .npy array, or a .parquet table with every column.")],
    role: Annotated[
        Literal["text", "query", "document"] | None, Option(help="Which of the model's prompts to use.")
    ] = None,
    force: ForceOption = False,
    model: ModelOption = None,
    json: JsonOption = False,
    **options: Any,
) -> None:
    """Write a unit vector for each item, in order."""
    count, dimension = semsearch.embed(**_arguments(context)).shape
    if json:
        print_json({"out": out, "vectors": count, "dimension": dimension})
    else:
        print(f"Wrote {counted(count, 'vector')} of {dimension} dimensions.")


def _arguments(context: Context) -> dict[str, Any]:
    """Return a command's options as its function's arguments, which have the same names."""
    arguments = {name: value for name, value in context.params.items() if name not in ("json", "index")}
    if "index" in context.params and arguments["source"] is None:
        arguments["source"] = context.with_resource(semsearch.Index.open(context.params["index"]))
    return arguments


def _print_all(results: Sequence[Any]) -> None:
    for result in results:
        print_json(asdict(result))


def _print_pairs(pairs: Sequence["semsearch.Pair"], json: bool, out: str | None) -> None:
    if json:
        _print_all(pairs)
    else:
        _print_rows(
            [(f"{p.score:.3f}", p.left_id, p.right_id, shortened(p.left), shortened(p.right)) for p in pairs], bool(out)
        )
        notice(f"Found {counted(len(pairs), 'pair')}.")


def _print_rows(rows: Sequence[Sequence[object]], is_written: bool) -> None:
    """Print rows: all of them, or only the first few if they were also written to a file."""
    print_columns(rows[:_SHOWN] if is_written else rows)
    if is_written and len(rows) > _SHOWN:
        print(f"... and {len(rows) - _SHOWN:,} more.")
