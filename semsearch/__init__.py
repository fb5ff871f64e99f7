"""Index a folder and search it by meaning, in any language."""

import logging
import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from semsearch.errors import SemsearchError

if TYPE_CHECKING:
    from semsearch.encoding.encoder import Encoder
    from semsearch.evaluation.evaluate import evaluate
    from semsearch.index.hits import Hit
    from semsearch.index.index import Index
    from semsearch.mining.classes import classify
    from semsearch.mining.duplicates import dedup
    from semsearch.mining.groups import cluster
    from semsearch.mining.paraphrases import paraphrases
    from semsearch.mining.translations import align
    from semsearch.mining.vectors import embed, similarity
    from semsearch.sources.document import Document
    from semsearch.training.train import train

__all__ = [
    "Document",
    "Encoder",
    "Hit",
    "Index",
    "SemsearchError",
    "align",
    "classify",
    "cluster",
    "dedup",
    "embed",
    "evaluate",
    "paraphrases",
    "similarity",
    "train",
]

# Both libraries report usage unless told otherwise before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
logging.getLogger(__name__).addHandler(logging.NullHandler())

_HOMES = {
    "Document": "sources.document",
    "Encoder": "encoding.encoder",
    "Hit": "index.hits",
    "Index": "index.index",
    "evaluate": "evaluation.evaluate",
    "train": "training.train",
    "align": "mining.translations",
    "paraphrases": "mining.paraphrases",
    "dedup": "mining.duplicates",
    "cluster": "mining.groups",
    "classify": "mining.classes",
    "similarity": "mining.vectors",
    "embed": "mining.vectors",
}


def __getattr__(name: str) -> Any:
    """Import each export on first use, so that `import semsearch` costs nothing."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
