"""The train command."""

import logging
import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Context, Exit, Option

import semsearch
from semsearch.cli.options import (
    AnchorOption,
    DeviceOption,
    JsonOption,
    LabelOption,
    NegativeOption,
    PositiveLabelOption,
    PositiveOption,
    ScoreOption,
    TrustOption,
)
from semsearch.cli.output import print_columns, print_json, printable
from semsearch.training.choices import Distance, Loss, Mix, Pooling, Precision

if TYPE_CHECKING:
    from semsearch.training.train import Training

REJECTED = 3


def train(
    context: Context,
    data: Annotated[
        list[str] | None,
        Argument(metavar="DATA", help="Tables, BEIR folders, or folders with train and dev tables."),
    ] = None,
    out: Annotated[str | None, Option(metavar="DIR", help="Where to save the model.")] = None,
    model: Annotated[str | None, Option(metavar="BASE", help="A Hugging Face name or a folder.")] = None,
    eval: Annotated[list[str] | None, Option(metavar="DATA", help="Judge training on this. Repeatable.")] = None,
    config: Annotated[str | None, Option(metavar="RECIPE", help="A TOML file of these options.")] = None,
    loss: Annotated[
        Loss | None,
        Option(help="auto is cosent for scores, contrastive for labels, else mnrl."),
    ] = None,
    epochs: Annotated[float | None, Option(help="By default one, or more for little data.")] = None,
    batch_size: Annotated[
        int | None, Option(help="Rows in a batch, for each process; by default 32, or more on a GPU.")
    ] = None,
    lr: Annotated[float | None, Option(help="The peak learning rate.")] = None,
    seed: Annotated[int | None, Option(help="By default 42.")] = None,
    hard_negatives: Annotated[int | None, Option(metavar="N", help="Mine this many for each row.")] = None,
    mix: Annotated[Mix | None, Option(help="How data sets share the steps.")] = None,
    max_rows: Annotated[int | None, Option(help="Use a sample of each data set, for a quick try.")] = None,
    max_tokens: Annotated[int | None, Option(help="How much of a text the trained model reads at once.")] = None,
    pooling: Annotated[Pooling | None, Option(help="Replace the base's pooling.")] = None,
    dense: Annotated[int | None, Option(metavar="WIDTH", help="Add a Dense layer with Tanh.")] = None,
    embedding_lr: Annotated[float | None, Option(help="The rate for word embeddings; 0 freezes them.")] = None,
    dropout: Annotated[bool | None, Option("--dropout/--no-dropout", help="Off by default.")] = None,
    weight_decay: Annotated[float | None, Option(help="By default 0.")] = None,
    scale: Annotated[float | None, Option(help="For mnrl and cosent; by default it fits the base.")] = None,
    margin: Annotated[float | None, Option(help="For triplet and contrastive; by default it fits the base.")] = None,
    distance: Annotated[Distance | None, Option(help="What the margin measures.")] = None,
    anchor: AnchorOption = None,
    positive: PositiveOption = None,
    negative: NegativeOption = None,
    score: ScoreOption = None,
    label: LabelOption = None,
    positive_label: PositiveLabelOption = None,
    resume: Annotated[bool, Option("--resume", help="Continue this command's interrupted run.")] = False,
    force: Annotated[bool, Option("--force", help="Replace the model in --out, if the new one is better.")] = False,
    device: DeviceOption = "auto",
    precision: Annotated[Precision | None, Option(help="auto is fp32 on the CPU, and suits a GPU's card.")] = None,
    trust_remote_code: TrustOption = False,
    json: JsonOption = False,
) -> None:
    """Adapt an encoder to your examples, and keep it only if it is better. Exits with 3 if it is not."""
    if not (config or (data and out)):
        raise BadParameter("Give DATA and --out DIR, or --config RECIPE.")
    is_first = os.environ.get("RANK", "0") == "0"  # Under torchrun, one process speaks for all.
    logging.getLogger("semsearch").setLevel(logging.INFO if is_first else logging.ERROR)
    options = {name: value for name, value in context.params.items() if name not in ("data", "json") and value != ()}
    result = semsearch.train(*data or (), **options)
    if is_first:
        print_json(asdict(result) | {"path": str(result.path)}) if json else _print_verdict(result)
        if not result.saved:
            raise Exit(REJECTED)


def _print_verdict(result: "Training") -> None:
    from semsearch.training.gate import Comparison, comparison_table

    mean = Comparison("mean", result.metric, result.before, result.after, result.interval)
    print_columns(comparison_table(result.results, mean))
    if not result.saved:
        print(printable(f"No better model: {result.reason}. The attempt is in {result.path}."))
        return
    doubt = "" if result.interval[0] > 0 else " The gain is likely, but too few examples were judged to be sure."
    print(printable(f"Saved in {result.path}.{doubt}"))
