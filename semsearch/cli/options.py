"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from semsearch.encoding.devices import Device, Precision

DEFAULT_INDEX = Path("indexes/default")

IndexOption = Annotated[Path, Option("--index", envvar="SEMSEARCH_INDEX", metavar="PATH", help="The index folder.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON Lines, and nothing else, on stdout.")]
DeviceOption = Annotated[Device, Option(help="Where the model runs; auto uses a CUDA GPU for large jobs.")]
PrecisionOption = Annotated[Precision, Option(help="auto is int8 on the CPU and fp16 on a GPU.")]
TrustOption = Annotated[bool, Option("--trust-remote-code", help="Let a model run Python code of its own.")]
ModeOption = Annotated[
    Literal["hybrid", "dense", "keyword"],
    Option(help="Rank by meaning (dense), by words (keyword), or by both."),
]
