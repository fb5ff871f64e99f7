"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from semsearch.encoding.devices import Device, Precision
from semsearch.index.asking import Mode

DEFAULT_INDEX = Path("indexes/default")

IndexOption = Annotated[Path, Option("--index", envvar="SEMSEARCH_INDEX", metavar="PATH", help="The index folder.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON Lines, and nothing else, on stdout.")]
DeviceOption = Annotated[Device, Option(help="Where the model runs; auto uses a CUDA GPU for large jobs.")]
PrecisionOption = Annotated[Precision, Option(help="auto is int8 for bulk work on the CPU, and fp16 on a GPU.")]
TrustOption = Annotated[bool, Option("--trust-remote-code", help="Let a model run Python code of its own.")]
ModeOption = Annotated[
    Mode,
    Option(help="Rank by meaning (dense), by words (keyword), or by both."),
]
TextOption = Annotated[list[str] | None, Option(metavar="COL", help="A table's text column. Repeatable.")]
IdOption = Annotated[str | None, Option(metavar="COL", help="A table's id column.")]

AnchorOption = Annotated[str | None, Option(metavar="COL", help="The column of each pair's first text.")]
PositiveOption = Annotated[str | None, Option(metavar="COL", help="The column of its second text.")]
NegativeOption = Annotated[list[str] | None, Option(metavar="COL", help="A column of wrong partners. Repeatable.")]
ScoreOption = Annotated[str | None, Option(metavar="COL", help="The column that says how alike a pair is.")]
LabelOption = Annotated[str | None, Option(metavar="COL", help="The column that says whether a pair matches.")]
PositiveLabelOption = Annotated[str | None, Option(metavar="LABEL", help="The label that means a match.")]
