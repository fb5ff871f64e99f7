"""The layers of the BERT, RoBERTa and ModernBERT families, run on real tokens alone.

Encoding, training and the ONNX export all go through here, with the model's own modules and weights.
"""

from collections.abc import Callable
from typing import Any

import torch

from semsearch.encoding.attention import Layout

Body = Callable[[Any, Layout, bool], Any]
"""Returns the last hidden states. If only each text's first is wanted, the last layer computes no others."""


def packed_body(model: Any) -> Body | None:
    """Return None for any other architecture."""
    if model is None or getattr(model.config, "is_decoder", False):
        return None
    bodies = dict.fromkeys(["bert", "camembert", "roberta", "xlm-roberta"], _bert) | {"modernbert": _modern_bert}
    return bodies.get(model.config.model_type)


def _bert(model: Any, layout: Layout, first_only: bool) -> Any:
    tables, heads = model.embeddings, model.config.num_attention_heads
    types = tables.token_type_embeddings
    states = tables.word_embeddings(layout.ids) + (
        types.weight[0] if layout.segments is None else types(layout.segments)
    )
    states = states + tables.position_embeddings(layout.positions(getattr(tables, "padding_idx", None)))
    states = tables.dropout(tables.LayerNorm(states))
    for number, layer in enumerate(model.encoder.layer, 1):
        own, is_last = layer.attention.self, first_only and number == len(model.encoder.layer)
        query, key, value = (part(states).unflatten(-1, (heads, -1)) for part in (own.query, own.key, own.value))
        attended = layout.attend(query, key, value, None, own.dropout.p * own.training, is_last)
        states = layer.attention.output(attended, layout.firsts(states) if is_last else states)
        states = layer.output(layer.intermediate(states), states)
    return states


def _modern_bert(model: Any, layout: Layout, first_only: bool) -> Any:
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
