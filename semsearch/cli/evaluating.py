"""The eval command."""

from typing import Annotated

from typer import Argument, Option

import semsearch
from semsearch.cli.options import DeviceOption, JsonOption, ModeOption, PrecisionOption, TrustOption
from semsearch.cli.output import print_columns, print_json


def evaluate(
    data: Annotated[list[str], Argument(metavar="DATA...", help="Folders in BEIR layout.")],
    model: Annotated[list[str] | None, Option(help="A Hugging Face name or a folder. Repeatable.")] = None,
    split: Annotated[str, Option(help="Which split of a folder to measure.")] = "test",
    mode: ModeOption = "hybrid",
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    trust_remote_code: TrustOption = False,
    json: JsonOption = False,
) -> None:
    """Measure models on labelled data."""
    results = semsearch.evaluate(
        *data,
        models=model or (),
        split=split,
        mode=mode,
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
