"""The eval command."""

from typing import Annotated

from typer import Argument, Option

import semsearch
from semsearch.cli.options import (
    AnchorOption,
    DeviceOption,
    JsonOption,
    LabelOption,
    ModeOption,
    NegativeOption,
    PositiveLabelOption,
    PositiveOption,
    PrecisionOption,
    ScoreOption,
    TrustOption,
)
from semsearch.cli.output import print_columns, print_json


def evaluate(
    data: Annotated[list[str], Argument(metavar="DATA", help="Tables, BEIR folders, or folders with a table a split.")],
    model: Annotated[
        list[str] | None, Option("--model", metavar="MODEL", help="A Hugging Face name or a folder. Repeatable.")
    ] = None,
    split: Annotated[str, Option(help="Which split of a folder to measure.")] = "test",
    mode: ModeOption = "hybrid",
    anchor: AnchorOption = None,
    positive: PositiveOption = None,
    negative: NegativeOption = None,
    score: ScoreOption = None,
    label: LabelOption = None,
    positive_label: PositiveLabelOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    trust_remote_code: TrustOption = False,
    json: JsonOption = False,
) -> None:
    """Measure models on labelled data."""
    results = semsearch.evaluate(
        *data,
        model=model or (),
        split=split,
        mode=mode,
        anchor=anchor,
        positive=positive,
        negative=negative or (),
        score=score,
        label=label,
        positive_label=positive_label,
        device=device,
        precision=precision,
        trust_remote_code=trust_remote_code,
    )
    if json:
        for result in results:
            print_json({"data": result.data, "model": result.model, **result.metrics})
        return
    metrics = list({name: None for result in results for name in result.metrics})
    rows = [[r.data, r.model, *(f"{r.metrics[m]:.4f}" if m in r.metrics else "" for m in metrics)] for r in results]
    print_columns([["data", "model", *metrics], *rows])
