"""The default models, and the options that take one of a few names.

The command line builds its help from these, so this module imports nothing heavy.
"""

from typing import Literal

SEARCH_MODEL = "ibm-granite/granite-embedding-107m-multilingual"
SENTENCE_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
JUDGE_MODEL = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"
RERANK_MODEL = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"

Device = Literal["auto", "cpu", "cuda", "mps"]
Precision = Literal["auto", "int8", "fp16", "fp32"]

Role = Literal["text", "query", "document"]

Mode = Literal["hybrid", "dense", "keyword"]

Loss = Literal["auto", "mnrl", "distil", "cosent", "cosine", "triplet", "contrastive"]
Pooling = Literal["auto", "mean", "cls", "max"]
Mix = Literal["proportional", "in-turn"]
Distance = Literal["cosine", "euclidean"]
TrainingPrecision = Literal["auto", "bf16", "fp16", "fp32"]
