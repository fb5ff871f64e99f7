"""Lay out every batch of a run beforehand, so that all processes, and a resumed run, agree on them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semsearch.training.choices import Mix


class Batch(NamedTuple):
    data: int
    """Which data set it draws from. A batch has one, and so one loss."""
    rows: np.ndarray


def schedule(sizes: Sequence[int], batch_size: int, epochs: float, mix: Mix, seed: int) -> list[Batch]:
    """An epoch uses every row once. Taken in turn, the smaller sets repeat to keep up with the largest."""
    rng = np.random.default_rng(seed)

    def one_pass(data: int) -> list[Batch]:
        parts = np.array_split(rng.permutation(sizes[data]), math.ceil(sizes[data] / batch_size))
        return [Batch(data, rows) for rows in parts]

    batches: list[Batch] = []
    for _ in range(math.ceil(epochs)):
        passes = [one_pass(data) for data in range(len(sizes))]
        if mix == "proportional":
            epoch = [batch for own in passes for batch in own]
            batches += [epoch[place] for place in rng.permutation(len(epoch))]
        else:
            turns = max(map(len, passes))
            for data, own in enumerate(passes):
                while len(own) < turns:
                    own += one_pass(data)
            batches += [own[turn] for turn in range(turns) for own in passes]
    return batches[: math.ceil(len(batches) * epochs / math.ceil(epochs))]
