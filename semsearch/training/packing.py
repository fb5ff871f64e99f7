"""Run BERT's layers on a batch's real tokens alone. Half of an ordinary batch is padding."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

from semsearch.encoding.fusion import has_bert_layers
from semsearch.encoding.loading import reads_first_token


@contextmanager
def packed(model: Any) -> Iterator[None]:
    """Give the same vectors and gradients for less work. Other architectures run as they are."""
    bert = model.transformers_model
    if not has_bert_layers(bert):
        yield
        return
    bert.forward = partial(_forward, bert, reads_first_token(model) and model[1].include_prompt)
    try:
        yield
    finally:
        del bert.forward


def _forward(
    bert: Any, first_token_only: bool, input_ids: Any, attention_mask: Any, token_type_ids: Any = None, **_: Any
) -> dict[str, Any]:
    batch, width = input_ids.shape
    real = attention_mask.flatten().nonzero().squeeze(1)
    visible = attention_mask.bool()[:, None, None, :]

    def padded(states: Any, places: Any) -> Any:
        grid = states.new_zeros(batch * width, states.shape[1])
        return grid.index_copy_(0, places, states).view(batch, width, -1)

    states = bert.embeddings(input_ids=input_ids, token_type_ids=token_type_ids).flatten(0, 1).index_select(0, real)
    for layer in bert.encoder.layer:
        own = layer.attention.self
        keys, values = padded(own.key(states), real), padded(own.value(states), real)
        if first_token_only and layer is bert.encoder.layer[-1]:
            lengths = attention_mask.sum(dim=1)
            firsts = lengths.cumsum(0) - lengths
            states, real = states[firsts], real[firsts]
            attended = _attend(own, own.query(states)[:, None], keys, values, visible)
        else:
            attended = _attend(own, padded(own.query(states), real), keys, values, visible).index_select(0, real)
        states = layer.attention.output(attended, states)
        states = layer.output(layer.intermediate(states), states)
    return {"last_hidden_state": padded(states, real)}


def _attend(attention: Any, queries: Any, keys: Any, values: Any, visible: Any) -> Any:
    """Only attention needs to know which tokens belong to one text, so only it sees the padded grid."""
    queries, keys, values = (
        each.unflatten(2, (-1, attention.attention_head_size)).transpose(1, 2) for each in (queries, keys, values)
    )
    dropout = attention.dropout.p if attention.training else 0.0
    attended = scaled_dot_product_attention(queries, keys, values, attn_mask=visible, dropout_p=dropout)
    return torch.flatten(attended.transpose(1, 2).flatten(2), 0, 1)
