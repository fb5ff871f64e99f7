"""The settings that take one of a few names. The command line imports these, and nothing heavier."""

from typing import Literal

Loss = Literal["auto", "mnrl", "cosent", "cosine", "triplet", "contrastive"]
Pooling = Literal["auto", "mean", "cls", "max"]
Mix = Literal["proportional", "in-turn"]
Distance = Literal["cosine", "euclidean"]
Precision = Literal["auto", "bf16", "fp16", "fp32"]
