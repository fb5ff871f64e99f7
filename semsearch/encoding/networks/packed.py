"""The layers of the BERT, RoBERTa and ModernBERT families, run on real tokens alone.

Encoding, training and the ONNX export all go through here, with the model's own modules and weights.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn.functional import layer_norm, linear

from semsearch.encoding.networks.attention import BatchLayout

Body = Callable[[Any, BatchLayout, bool], Any]
"""Computes the last hidden states. If only each text's first token is wanted, the last layer skips the others."""


def packed_body(model: Any) -> Body | None:
    """Return the packed forward pass for a model's architecture, or None if there is none."""
    if model is None or getattr(model.config, "is_decoder", False):
        return None
    bodies = dict.fromkeys(["bert", "camembert", "roberta", "xlm-roberta"], _bert) | {"modernbert": _modern_bert}
    return bodies.get(model.config.model_type)


def _bert(model: Any, layout: BatchLayout, first_only: bool) -> Any:
    tables, heads = model.embeddings, model.config.num_attention_heads
    types = tables.token_type_embeddings
    states = tables.word_embeddings(layout.ids) + (
        types.weight[0] if layout.segments is None else types(layout.segments)
    )
    states = states + tables.position_embeddings(layout.positions(getattr(tables, "padding_idx", None)))
    states = tables.dropout(tables.LayerNorm(states))
    for number, layer in enumerate(model.encoder.layer, 1):
        own, is_last = layer.attention.self, first_only and number == len(model.encoder.layer)
        parts = own.query, own.key, own.value
        query, key, value = (each.unflatten(-1, (heads, -1)) for each in _projected(states, parts))
        attended = layout.attend(query, key, value, None, own.dropout.p * own.training, is_last)
        states = _added(layer.attention.output, attended, layout.firsts(states) if is_last else states)
        states = _added(layer.output, layer.intermediate(states), states)
    return states


def _projected(states: Any, parts: tuple[Any, ...]) -> Any:
    """Apply the query, key and value projections. In mixed precision, one joint product saves two casts."""
    if not torch.is_autocast_enabled(states.device.type):
        return [part(states) for part in parts]
    weight, bias = torch.cat([part.weight for part in parts]), torch.cat([part.bias for part in parts])
    return linear(states, weight, bias).chunk(len(parts), dim=-1)


def _added(output: Any, update: Any, states: Any) -> Any:
    """Finish a BERT sublayer. In mixed precision this keeps the states in half, which autocast would widen."""
    if not torch.is_autocast_enabled(states.device.type):
        return output(update, states)
    update, norm = output.dropout(output.dense(update)), output.LayerNorm
    states, weight, bias = (each.to(update.dtype) for each in (states, norm.weight, norm.bias))
    with torch.autocast(states.device.type, enabled=False):
        return layer_norm(update + states, weight.shape, weight, bias, norm.eps)


def _modern_bert(model: Any, layout: BatchLayout, first_only: bool) -> Any:
    config, states, positions = model.config, model.embeddings(layout.ids), layout.positions()
    angles = {
        kind: [part.reshape(*positions.shape, 1, -1) for part in model.rotary_emb(states, positions.view(1, -1), kind)]
        for kind in sorted(set(config.layer_types))
    }
    for number, layer in enumerate(model.layers, 1):
        own, kind, is_last = layer.attn, layer.attention_type, first_only and number == len(model.layers)
        query, key, value = own.Wqkv(layer.attn_norm(states)).unflatten(-1, (3, -1, own.head_dim)).unbind(-3)
        query, key = _rotated(query, *angles[kind]), _rotated(key, *angles[kind])
        window = config.sliding_window if kind == "sliding_attention" else None
        attended = layout.attend(query, key, value, window, own.attention_dropout * own.training, is_last)
        states = (layout.firsts(states) if is_last else states) + own.out_drop(own.Wo(attended))
        states = states + layer.mlp(layer.mlp_norm(states))
    return model.final_norm(states)


def _rotated(heads: Any, cos: Any, sin: Any) -> Any:
    """Apply rotary position embeddings."""
    first, second = heads.chunk(2, dim=-1)
    return (heads * cos + torch.cat((-second, first), dim=-1) * sin).to(heads.dtype)
