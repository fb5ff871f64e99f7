"""Train the embeddings of just the tokens that the data holds.

The table is most of a multilingual model. Left as it is, every step would spend a third of its time
on rows that have no gradient.
"""

from collections.abc import Sequence
from typing import Any

import torch


class WordShifts:
    """A shift for each of some tokens, added to its embedding until `merge` makes that permanent."""

    def __init__(self, table: Any, tokens: Sequence[int]) -> None:
        self._table, self._tokens = table, torch.tensor(tokens, device=table.weight.device)
        self.weight = torch.nn.Parameter(table.weight.new_zeros(len(tokens) + 1, table.weight.shape[1]))
        self._slots = self._tokens.new_zeros(len(table.weight))  # All other tokens share slot 0, which stays zero.
        self._slots[self._tokens] = torch.arange(1, len(tokens) + 1, device=self._tokens.device)
        self._hook = table.register_forward_hook(self._shifted)

    def merge(self) -> None:
        self._hook.remove()
        self._table.weight.data[self._tokens] += self.weight.data[1:]

    def _shifted(self, _: Any, inputs: tuple[Any], embeddings: Any) -> Any:
        return embeddings + torch.nn.functional.embedding(self._slots[inputs[0]], self.weight, padding_idx=0)
