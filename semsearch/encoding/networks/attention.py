"""How a batch's tokens are laid out, and attention over each layout. Nothing else in a packed pass differs by device.

Nothing here waits for a GPU: all that depends on the lengths is worked out on the host.
"""

from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from semsearch.encoding.tokens import Tokens


class BatchLayout(Protocol):
    """How a batch's tokens are arranged. Hidden states have the shape of `ids`, with one more axis."""

    ids: Any
    segments: Any

    def positions(self, padding: int | None = None) -> Any:
        """Return each token's position: from 0, or with RoBERTa's `padding` id, counted as RoBERTa does."""

    def attend(self, query: Any, key: Any, value: Any, window: int | None, dropout: float, first_only: bool) -> Any:
        """Run attention. The last two axes are heads and their width. A token sees `window` others on each side."""

    def firsts(self, states: Any) -> Any:
        """Return each text's first state."""

    def grid(self, states: Any) -> tuple[Any, Any]:
        """Return the states as [texts, longest, ...], and the mask of real tokens."""


def to_device(array: Any, device: torch.device, dtype: Any = np.int64) -> Any:
    """Copy without waiting for the work that is queued on the GPU."""
    tensor = torch.from_numpy(np.array(array, dtype=dtype))
    if device.type != "cuda":
        return tensor.to(device)
    pinned = torch.empty_like(tensor, pin_memory=True)
    pinned.numpy()[...] = tensor.numpy()  # torch's own copy would wake a thread on every core.
    return pinned.to(device, non_blocking=True)


class Packed:
    """Texts end to end, without padding. They are padded into a grid only for attention."""

    def __init__(self, tokens: Tokens, device: torch.device) -> None:
        self._tokens, self._device, self._longest = tokens, device, int(tokens.lengths.max())
        self._bounds = np.concatenate([[0], tokens.lengths.cumsum()])
        self._offsets = np.arange(len(tokens.ids)) - self._bounds[:-1].repeat(tokens.lengths)
        self.ids = to_device(tokens.ids, device)
        self.segments = None if tokens.segments is None else to_device(tokens.segments, device)

    def positions(self, padding: int | None = None) -> Any:
        if padding is None:
            return to_device(self._offsets, self._device)
        if (is_real := self._tokens.ids != padding).all():
            return to_device(self._offsets + padding + 1, self._device)
        counts = is_real.cumsum()
        before = (counts - is_real)[self._bounds[:-1]].repeat(self._tokens.lengths)
        return to_device((counts - before) * is_real + padding, self._device)

    def attend(self, query: Any, key: Any, value: Any, window: int | None, dropout: float, first_only: bool) -> Any:
        query = self.firsts(query)[:, None] if first_only else self.grid(query)[0]
        query, key, value = (each.transpose(1, 2) for each in (query, self.grid(key)[0], self.grid(value)[0]))
        visible = self._mask[:, None, None, :]
        if window is not None and window < self._longest - 1:
            band = _band(query.shape[2], self._longest, window, self._device)
            visible = (visible & band) | ~self._mask[:, None, : query.shape[2], None]  # Padding must see something.
        attended = _attention(query, key, value, visible, dropout).transpose(1, 2)
        flat = attended.flatten(2).flatten(0, 1)
        return flat if first_only else flat.index_select(0, self._places)

    def firsts(self, states: Any) -> Any:
        return states.index_select(0, self._device_bounds[:-1])

    def grid(self, states: Any, padding: int = 0) -> tuple[Any, Any]:
        grid = states.new_full((self._mask.numel(), *states.shape[1:]), padding)
        return grid.index_copy_(0, self._places, states).unflatten(0, self._mask.shape), self._mask

    @cached_property
    def _device_bounds(self) -> Any:
        return to_device(self._bounds, self._device, np.int32)

    @cached_property
    def _places(self) -> Any:
        """Where each token stands in the flattened grid."""
        starts = self._longest * np.arange(len(self._tokens))
        return to_device(self._offsets + starts.repeat(self._tokens.lengths), self._device)

    @cached_property
    def _mask(self) -> Any:
        return to_device(np.arange(self._longest) < self._tokens.lengths[:, None], self._device, bool)


class Flash(Packed):
    """Texts end to end, also in attention. This needs half precision, and an Ampere card or newer."""

    def attend(self, query: Any, key: Any, value: Any, window: int | None, dropout: float, first_only: bool) -> Any:
        """Call the flash kernel directly: torch's `varlen_attn` has no dropout, and slows a small step by an eighth."""
        bounds, longest = self._device_bounds, self._longest
        own_bounds, own_longest = bounds, longest
        if first_only and window is None:  # A lone query's window would lie at the end of its text.
            query, own_longest, first_only = self.firsts(query), 1, False
            own_bounds = torch.arange(len(bounds), dtype=bounds.dtype, device=bounds.device)
        shape = own_bounds, bounds, own_longest, longest
        attended = torch.ops.aten._flash_attention_forward(
            query, key, value, *shape, dropout, False, False, window_size_left=window, window_size_right=window
        )[0].flatten(1)
        return self.firsts(attended) if first_only else attended


class Exported:
    """Texts of one length, a row each, with onnxruntime's attention kernel. This is only for export."""

    def __init__(self, ids: Any, segments: Any) -> None:
        self.ids, self.segments = ids, segments

    def positions(self, padding: int | None = None) -> Any:
        if padding is None:
            return torch.arange(self.ids.shape[1])[None]
        is_real = (self.ids != padding).long()
        return is_real.cumsum(1) * is_real + padding

    def attend(self, query: Any, key: Any, value: Any, window: int | None, dropout: float, first_only: bool) -> Any:
        query, bias = query[:, :1] if first_only else query, None
        if window is not None:
            bias = torch.where(_band(query.shape[1], key.shape[1], window, key.device), 0.0, -1e9)[None, None]
        attended = onnx_attention(query, key, value, bias)
        return attended[:, 0] if first_only else attended

    def firsts(self, states: Any) -> Any:
        return states[:, 0]

    def grid(self, states: Any) -> tuple[Any, Any]:
        return states, torch.ones_like(self.ids, dtype=torch.bool)


def onnx_attention(query: Any, key: Any, value: Any, bias: Any = None) -> Any:
    """Emit onnxruntime's fused attention. Each input is [texts, tokens, heads, width]."""
    inputs = [each.flatten(2) for each in (query, key, value)]
    return torch.onnx.ops.symbolic(
        "com.microsoft::MultiHeadAttention",
        inputs if bias is None else [*inputs, None, None, bias],
        {"num_heads": int(query.shape[2])},
        dtype=query.dtype,
        shape=inputs[0].shape,
        version=1,
    )


def _attention(query: Any, key: Any, value: Any, visible: Any, dropout: float) -> Any:
    """A CPU trains attention in float32: on short texts, torch's backward pass takes five times as long in bf16."""
    if query.device.type != "cpu" or not query.requires_grad:
        return scaled_dot_product_attention(query, key, value, visible, dropout)
    with torch.autocast("cpu", enabled=False):
        return scaled_dot_product_attention(query.float(), key.float(), value.float(), visible, dropout).to(value.dtype)


def _band(queries: int, keys: int, window: int, device: torch.device) -> Any:
    return (torch.arange(queries, device=device)[:, None] - torch.arange(keys, device=device)).abs() <= window
