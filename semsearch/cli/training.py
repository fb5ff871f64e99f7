"""The `train` and `eval` commands."""

import logging
import os
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Context, Exit, Option

import semsearch
from semsearch.choices import Distance, Loss, Mix, Pooling, TrainingPrecision
from semsearch.cli.options import (
    EXAMPLE_COLUMNS,
    LOADING,
    JsonOption,
    ModeOption,
    RerankerOption,
    RerankOption,
    SchedulerOption,
    open_indexes,
    with_options,
)
from semsearch.cli.output import print_columns, print_json, printable

REJECTED = 3


@with_options(EXAMPLE_COLUMNS, LOADING)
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
    epochs: Annotated[
        float | None, Option(help="Passes over the data. By default one, or more if it is small.")
    ] = None,
    batch_size: Annotated[
        int | None, Option(help="Rows in a batch, for each process; by default 32, or more on a GPU.")
    ] = None,
    lr: Annotated[float | None, Option(help="The peak learning rate.")] = None,
    seed: Annotated[int | None, Option(help="The random seed. By default 42.")] = None,
    hard_negatives: Annotated[
        int | None, Option(metavar="N", help="Find this many hard negatives for each row.")
    ] = None,
    mix: Annotated[Mix | None, Option(help="Draw batches by the size of each data set, or in turn.")] = None,
    max_rows: Annotated[int | None, Option(help="Use a sample of each data set, for a quick try.")] = None,
    max_tokens: Annotated[int | None, Option(help="How much of a text the trained model reads at once.")] = None,
    pooling: Annotated[Pooling | None, Option(help="Replace the base's pooling.")] = None,
    dense: Annotated[int | None, Option(metavar="WIDTH", help="Add a Dense layer with Tanh.")] = None,
    embedding_lr: Annotated[float | None, Option(help="The learning rate for word embeddings; 0 freezes them.")] = None,
    dropout: Annotated[
        bool | None, Option("--dropout/--no-dropout", help="Train with dropout. Off by default.")
    ] = None,
    weight_decay: Annotated[float | None, Option(help="AdamW's weight decay. By default 0.")] = None,
    scale: Annotated[
        float | None, Option(help="Multiplies cosines in mnrl and cosent. The default suits the base.")
    ] = None,
    margin: Annotated[
        float | None, Option(help="The margin of triplet and contrastive. The default suits the base.")
    ] = None,
    distance: Annotated[Distance | None, Option(help="The distance in which the margin is measured.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue this command's interrupted run.")] = False,
    force: Annotated[bool, Option("--force", help="Replace the model in --out, if the new one is better.")] = False,
    precision: Annotated[
        TrainingPrecision | None, Option(help="auto is fp32 on the CPU, and bf16 or fp16 on a GPU.")
    ] = None,
    json: JsonOption = False,
    **options: Any,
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


def print_comparison(result: "semsearch.Training | semsearch.Adaptation") -> None:
    from semsearch.training import Comparison, comparison_table

    mean = Comparison("mean", result.metric, result.before, result.after, result.interval)
    print_columns(comparison_table(result.results, mean))


def _print_verdict(result: "semsearch.Training") -> None:
    print_comparison(result)
    if not result.saved:
        print(printable(f"No better model: {result.reason}. The attempt is in {result.path}."))
        return
    doubt = "" if result.interval[0] > 0 else " The gain is likely, but too few examples were judged to be sure."
    print(printable(f"Saved in {result.path}.{doubt}"))


@with_options(EXAMPLE_COLUMNS, LOADING)
def evaluate(
    data: Annotated[
        list[str], Argument(metavar="DATA", help="Tables, BEIR folders, or folders with one table for each split.")
    ],
    model: Annotated[
        list[str] | None, Option("--model", metavar="MODEL", help="A Hugging Face name or a folder. Repeatable.")
    ] = None,
    split: Annotated[str, Option(help="Which split of a folder to measure.")] = "test",
    index: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Ask this index. DATA is BEIR's, question and id, or marks. Repeatable."),
    ] = None,
    scheduler: SchedulerOption = None,
    mode: ModeOption = "hybrid",
    rerank: RerankOption = False,
    reranker: RerankerOption = None,
    json: JsonOption = False,
    **options: Any,
) -> None:
    """Measure models, or an index, on labelled data."""
    if scheduler and not index:
        raise BadParameter("--scheduler needs the paths of the indexes. Name them with --index.")
    with open_indexes(index, scheduler, **{name: options[name] for name in LOADING}) if index else nullcontext() as own:
        results = semsearch.evaluate(
            *data, model=model or (), index=own, split=split, mode=mode, rerank=reranker or rerank, **options
        )
    if json:
        for result in results:
            print_json({"data": result.data, "model": result.model, **result.metrics})
        return
    metrics = list({name: None for result in results for name in result.metrics})
    rows = [[r.data, r.model, *(f"{r.metrics[m]:.4f}" if m in r.metrics else "" for m in metrics)] for r in results]
    print_columns([["data", "model", *metrics], *rows])
