"""A loaded model as a function of token ids, and the choice of its fastest forward pass that is right."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from sentence_transformers.sentence_transformer.modules import Normalize, Pooling
from sentence_transformers.util import batch_to_device
from torch.nn.attention import SDPBackend, sdpa_kernel

from semsearch.choices import Role
from semsearch.encoding.networks.attention import BatchLayout, Flash, Packed
from semsearch.encoding.networks.loading import has_routes, load_encoder, load_reranker, role_limits, token_limit
from semsearch.encoding.networks.packed import packed_body
from semsearch.encoding.probes import CALIBRATION, PROBES, agree
from semsearch.encoding.tokens import ID_BYTES, Tokenizer, Tokens

log = logging.getLogger(__name__)

Forward = Callable[["Network", Tokens, Role], Any]


class Network(torch.nn.Module, ABC):
    """A sentence encoder or a cross-encoder."""

    dimension: int
    max_tokens: int
    prompts: dict[Role, str]
    limits: dict[Role, int]
    similarity = "cosine"
    """The similarity that the model was trained for, or `cosine` if that ranks the same."""
    takes_segments = False

    def __init__(self, model: Any, transformer: Any, tokenizer: Any) -> None:
        """`transformer` is the part of `model` that turns ids into hidden states, if it has one."""
        super().__init__()
        self.model, self.transformer, self.tokenizer = model, transformer, tokenizer
        self.body = packed_body(transformer)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def width(self) -> int:
        return int(getattr(getattr(self.transformer, "config", None), "hidden_size", None) or 384)

    def facts(self) -> dict[str, Any]:
        """Return what `CachedModel` keeps, so that later processes need not load torch to learn it."""
        names = "dimension", "width", "max_tokens", "prompts", "limits", "similarity"
        return {name: getattr(self, name) for name in names}

    @abstractmethod
    def packed(self, layout: BatchLayout, role: Role) -> Any:
        """Run `body`, and then the rest of the model."""

    @abstractmethod
    def plain(self, features: dict[str, Any], role: Role) -> Any:
        """Run the model's own forward pass on padded ids."""

    def reference(self, tokens: Tokens, role: Role) -> Any:
        """Run the model just as its own library would."""
        return padded(self, tokens, role)

    def finished(self, outputs: Any) -> Any:
        """Turn the model's outputs into a runtime's."""
        return outputs.float()

    @abstractmethod
    def probes(self, tokenizer: Tokenizer) -> list[tuple[Tokens, Role]]: ...

    @abstractmethod
    def calibration(self, tokenizer: Tokenizer) -> Tokens:
        """Return inputs for quantising, which are not the probes that check the result."""


class SentenceNetwork(Network):
    def __init__(self, model: Any) -> None:
        super().__init__(model, model.transformers_model, model.tokenizer)
        self.max_tokens, self.prompts = token_limit(model), {role: model.prompts[role] for role in get_args(Role)}
        self.dimension, self.limits = model.get_embedding_dimension(), role_limits(model)
        self.similarity = "cosine" if isinstance(model[-1], Normalize) else model.similarity_fn_name
        pooling = model[1] if len(model) > 1 and isinstance(model[1], Pooling) else None
        self._skipped = {  # How many tokens of prompt the pooling leaves out.
            role: model.preprocess([""], prompt=prompt).get("prompt_length", 0)
            for role, prompt in self.prompts.items()
            if prompt and not all(getattr(module, "include_prompt", True) for module in model)
        }
        self._reads_first = pooling is not None and pooling.pooling_mode == "cls"
        if has_routes(model):
            self.body = None

    def packed(self, layout: BatchLayout, role: Role) -> Any:
        assert self.body
        skipped = self._skipped.get(role, 0)
        first_only = self._reads_first and not skipped
        states = self.body(self.transformer, layout, first_only)
        if first_only:
            features = {"sentence_embedding": states}
        else:
            grid, mask = layout.grid(states)
            features = {"token_embeddings": grid, "attention_mask": mask.long()}
            if skipped:  # Left to the pooling, this would wait for the GPU.
                features["attention_mask"][:, :skipped] = 0
        for module in list(self.model)[2 if first_only else 1 :]:
            features = module(features)
        return features["sentence_embedding"][:, : self.model.truncate_dim]

    def plain(self, features: dict[str, Any], role: Role) -> Any:
        prompt = {"prompt_length": self._skipped[role]} if role in self._skipped else {}
        return self.model(features | prompt, **_task(role))["sentence_embedding"][:, : self.model.truncate_dim]

    def reference(self, tokens: Tokens, role: Role) -> Any:
        features = self.model.preprocess(tokens.texts.tolist(), prompt=self.prompts[role] or None, **_task(role))
        return self.plain(batch_to_device(dict(features), self.device), role)

    def finished(self, outputs: Any) -> Any:
        return torch.nn.functional.normalize(outputs.float(), dim=-1)

    def probes(self, tokenizer: Tokenizer) -> list[tuple[Tokens, Role]]:
        return [(self._tokens(tokenizer, PROBES, role), role) for role in get_args(Role)]

    def calibration(self, tokenizer: Tokenizer) -> Tokens:
        return self._tokens(tokenizer, [*CALIBRATION, " ".join(CALIBRATION)], "text")

    def _tokens(self, tokenizer: Tokenizer, texts: list[str], role: Role) -> Tokens:
        most = ID_BYTES * (self.limits.get(role, self.max_tokens) - tokenizer.special_count)
        return tokenizer.framed([ids[:most] for ids in tokenizer.ids(self.prompts[role] + t for t in texts)], texts)


class PairNetwork(Network):
    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__(model, model.base_model, tokenizer)
        self.dimension, self.max_tokens, self.prompts = 1, min(tokenizer.model_max_length, 512), {}
        self.limits = {}
        self.takes_segments = "token_type_ids" in tokenizer("")

    def packed(self, layout: BatchLayout, role: Role) -> Any:
        assert self.body
        layout.segments = layout.segments if self.takes_segments else None
        states, pooler = self.body(self.transformer, layout, True)[:, None], getattr(self.transformer, "pooler", None)
        return self.model.classifier(states if pooler is None else pooler(states))

    def plain(self, features: dict[str, Any], role: Role) -> Any:
        wanted = {name: each for name, each in features.items() if name != "token_type_ids" or self.takes_segments}
        return self.model(**wanted).logits

    def probes(self, tokenizer: Tokenizer) -> list[tuple[Tokens, Role]]:
        pairs = [(query, text) for query in PROBES[2:4] for text in PROBES]
        return [(Tokens.of_pairs(tokenizer.backend.encode_batch(pairs)), "query")]

    def calibration(self, tokenizer: Tokenizer) -> Tokens:
        return Tokens.of_pairs(tokenizer.backend.encode_batch([(CALIBRATION[0], text) for text in CALIBRATION]))


def load_network(kind: str, name: str, folder: Path, trust_remote_code: bool) -> Network:
    if kind == "reranker":
        return PairNetwork(*load_reranker(name, folder, trust_remote_code))
    return SentenceNetwork(load_encoder(name, folder, trust_remote_code))


def flash(network: Network, tokens: Tokens, role: Role) -> Any:
    return network.packed(Flash(tokens, network.device), role)


def packed(network: Network, tokens: Tokens, role: Role) -> Any:
    return network.packed(Packed(tokens, network.device), role)


def padded(network: Network, tokens: Tokens, role: Role) -> Any:
    layout = Packed(tokens, network.device)
    ids, mask = layout.grid(layout.ids, getattr(network.tokenizer, "pad_token_id", None) or 0)
    segments = {} if layout.segments is None else {"token_type_ids": layout.grid(layout.segments)[0]}
    return network.plain({"input_ids": ids, "attention_mask": mask.long()} | segments, role)


def reference(network: Network, tokens: Tokens, role: Role) -> Any:
    return network.reference(tokens, role)


def batch_size(forward: Forward, budget: int, lengths: np.ndarray) -> int:
    """How many of these texts, the longest first, make a batch of `budget` tokens. Padding counts where it is run."""
    if forward is not flash:
        return budget // max(1, int(lengths[0]))
    most = 16 * budget // max(1, int(lengths[0]))  # Pooling pads, which takes far less memory than a layer does.
    return int(np.searchsorted(lengths[:most].cumsum(), budget, side="right"))


def without_cudnn(device: torch.device) -> AbstractContextManager[Any]:
    """Switch off cuDNN's attention, which makes a plan for each new shape, and so for nearly every batch."""
    others = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    return sdpa_kernel(others) if device.type == "cuda" else nullcontext()


def is_out_of_memory(error: Exception) -> bool:
    """Whether an error means a full card. One that is too full to start on gives no specific exception."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error) or "ALLOC_FAILED" in str(error)


class Check:
    """The model's own outputs for the probe texts, against which every faster way to run it is checked."""

    def __init__(self, network: Network, tokenizer: Tokenizer) -> None:
        """`network` is in float32, with dropout off."""
        self.probes = network.probes(tokenizer)
        self.expected = self._outputs(network, reference)

    def fastest(self, network: Network, precision: str) -> Forward | None:
        """Return the fastest forward pass that gives the right outputs in this precision, or None."""
        has_flash = network.device.type == "cuda" and precision != "fp32"
        for forward in [*[flash] * has_flash, packed, padded, reference] if network.body else [padded, reference]:
            try:
                if agree(self._outputs(network, forward), self.expected, precision):
                    return forward
            except Exception as error:  # An old card or an unusual model can fail in any way.
                if is_out_of_memory(error):
                    raise
                log.debug("The %s forward pass fails in %s.", forward.__name__, precision, exc_info=True)
        return None

    def _outputs(self, network: Network, forward: Forward) -> np.ndarray:
        with torch.no_grad(), without_cudnn(network.device):
            outputs = torch.cat([network.finished(forward(network, *probe)) for probe in self.probes])
        return np.asarray(outputs.cpu())


def _task(role: Role) -> dict[str, str]:
    return {} if role == "text" else {"task": role}
