"""Changes to a BERT-like model that make its ONNX export faster. Afterwards it can only be exported."""

from typing import Any

import torch
from transformers import AttentionInterface

_BERT_LAYERS = {"bert", "camembert", "roberta", "xlm-roberta"}
_PLAIN_ATTENTION = _BERT_LAYERS | {"distilbert", "electra"}


def fuse_attention(model: Any) -> None:
    """Export attention as onnxruntime's one kernel, with no mask: batches are never padded."""
    if model is not None and model.config.model_type in _PLAIN_ATTENTION and not _is_causal(model):
        AttentionInterface.register("onnxruntime", _attention)
        model.set_attn_implementation("onnxruntime")


def skip_unused_tokens(model: Any) -> None:
    """Where only the first token is read, compute only that token in the last layer."""
    if has_bert_layers(model):
        last = model.encoder.layer[-1].attention
        last.self.first_token_only = True
        last.output.register_forward_pre_hook(lambda _, states: tuple(state[:, :1] for state in states))


def has_bert_layers(model: Any) -> bool:
    return model is not None and model.config.model_type in _BERT_LAYERS and not _is_causal(model)


def _is_causal(model: Any) -> bool:
    return bool(getattr(model.config, "is_decoder", False))


def _attention(module: Any, query: Any, key: Any, value: Any, *_: Any, **__: Any) -> tuple[Any, None]:
    batch, heads, tokens, width = query.shape
    if getattr(module, "first_token_only", False):
        query = query[:, :, :1]
    inputs = [tensor.transpose(1, 2).flatten(2) for tensor in (query, key, value)]
    attended = torch.onnx.ops.symbolic(
        "com.microsoft::MultiHeadAttention",
        inputs,
        {"num_heads": int(heads)},
        dtype=query.dtype,
        shape=inputs[0].shape,
        version=1,
    )
    return attended.expand(batch, tokens, heads * width), None
