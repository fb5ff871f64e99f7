"""Index a folder and search it by meaning, in any language."""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

from semsearch.errors import SemsearchError

if TYPE_CHECKING:
    from semsearch.choices import SEARCH_MODEL, SENTENCE_MODEL
    from semsearch.document import Document
    from semsearch.encoding import Encoder, Model
    from semsearch.evaluation.evaluate import Evaluation, evaluate
    from semsearch.index import (
        Contents,
        Hit,
        Index,
        IndexedPassage,
        Info,
        Searchable,
        Skipped,
        SourceInfo,
        SyncReport,
        WithheldError,
    )
    from semsearch.mining.align import align
    from semsearch.mining.classify import Prediction, classify
    from semsearch.mining.cluster import Member, cluster
    from semsearch.mining.dedup import Decision, dedup
    from semsearch.mining.embed import embed, similarity
    from semsearch.mining.items import Pair
    from semsearch.mining.paraphrases import paraphrases
    from semsearch.questions.table import QuestionReport, write_questions
    from semsearch.training.adaptation.adapt import Adaptation, adapt
    from semsearch.training.report.gate import Comparison
    from semsearch.training.train import Training, train

__all__ = [
    "SEARCH_MODEL", "SENTENCE_MODEL", "Adaptation", "Comparison", "Contents", "Decision", "Document", "Encoder",
    "Evaluation", "Hit", "Index", "IndexedPassage", "Info", "Member", "Model", "Pair", "Prediction", "QuestionReport",
    "Searchable", "SemsearchError", "Skipped", "SourceInfo", "SyncReport", "Training", "WithheldError", "adapt",
    "align", "classify", "cluster", "dedup", "embed", "evaluate", "paraphrases", "similarity", "train",
    "write_questions",
]  # fmt: skip

logging.getLogger(__name__).addHandler(logging.NullHandler())

_EXPORTS = {
    "choices": ["SEARCH_MODEL", "SENTENCE_MODEL"],
    "document": ["Document"],
    "encoding": ["Encoder", "Model"],
    "evaluation.evaluate": ["Evaluation", "evaluate"],
    "index": [
        "Contents",
        "Hit",
        "Index",
        "IndexedPassage",
        "Info",
        "Searchable",
        "Skipped",
        "SourceInfo",
        "SyncReport",
        "WithheldError",
    ],
    "mining.align": ["align"],
    "mining.classify": ["Prediction", "classify"],
    "mining.cluster": ["Member", "cluster"],
    "mining.dedup": ["Decision", "dedup"],
    "mining.embed": ["embed", "similarity"],
    "mining.items": ["Pair"],
    "mining.paraphrases": ["paraphrases"],
    "questions.table": ["QuestionReport", "write_questions"],
    "training.adaptation.adapt": ["Adaptation", "adapt"],
    "training.report.gate": ["Comparison"],
    "training.train": ["Training", "train"],
}


def __getattr__(name: str) -> Any:
    """Import each export on first use, so that `import semsearch` costs nothing."""
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
