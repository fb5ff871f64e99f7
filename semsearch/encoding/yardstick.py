"""What a cosine means under one model. Unrelated sentences score 0.02 under some, and 0.74 under others."""

import numpy as np

from semsearch.encoding.runtime import Role
from semsearch.encoding.whole_texts import WholeTextEncoder

_UNRELATED = [
    "How do I reset my password?",
    "The train leaves in an hour.",
    "What is the best way to learn Spanish?",
    "A woman is slicing an onion.",
    "Why do cats purr?",
    "The company laid off many workers.",
    "I would like my money back.",
    "Heavy rain flooded the village.",
    "How can I lose weight quickly?",
    "My laptop will not turn on.",
    "Children are playing in the park.",
    "Which planet is the largest?",
    "The museum is closed on holidays.",
    "The team won the championship.",
    "Where can I buy cheap flights?",
    "Smoking causes lung cancer.",
    "How do I sort a list in Python?",
    "The senate passed the budget.",
    "He plays the violin very well.",
    "When will my order arrive?",
]


def measure_spread(encoder: WholeTextEncoder, role: Role = "text") -> float:
    """Return how far the cosine of unrelated texts lies below 1. Thresholds and margins are shares of this."""
    vectors = encoder.encode(_UNRELATED, role, exact=True, progress=False)
    return float(1 - np.mean((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]))
