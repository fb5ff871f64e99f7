"""The model in training: its layout, which weights move, and its vectors with and without gradients."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling
from torch.utils.checkpoint import checkpoint

from semsearch.choices import Role
from semsearch.encoding import ID_BYTES, BaseEncoder, Outputs, Runtime, Tokenizer, Tokens, measure_spread, text_blocks
from semsearch.encoding.networks import (
    Check,
    SentenceNetwork,
    batch_size,
    has_routes,
    reference,
    to_device,
    without_cudnn,
)
from semsearch.errors import SemsearchError
from semsearch.sources import Examples
from semsearch.training.settings import Settings

log = logging.getLogger(__name__)

_BYTES_A_STATE = 80  # What the backward pass keeps, for each token, layer and hidden dimension.
GPU_SHARE = 0.5
"""How much of a card's memory the backward pass may keep."""
_CPU_BYTES = 2.5e9
_CPU_BATCH_TOKENS = 2048  # Larger ones fall out of the processor's cache.
_HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}


class Learner(BaseEncoder):
    """The model in training. It caches the token ids of every text, so a run tokenises each once."""

    def __init__(self, name: str, model: Any, precision: str = "fp32") -> None:
        if has_routes(model):
            raise SemsearchError(f"{name} has a Router, which cannot be trained here. Use another base.")
        self.name, self.model, self.precision = name, model, precision
        self._known: dict[str, bytes] = {}
        self._choose_forward()

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.of_model(self.model.tokenizer)

    @property
    def width(self) -> int:
        return int(self.model[0].get_embedding_dimension())

    @property
    def is_normalised(self) -> bool:
        return isinstance(self.model[-1], Normalize)

    def reshape(self, settings: Settings) -> None:
        """Apply the settings that change the model itself. A new Dense layer goes before any Normalize."""
        model, device = self.model, self.model.device
        if settings.max_tokens:
            positions = getattr(getattr(model.transformers_model, "config", None), "max_position_embeddings", 0)
            if settings.max_tokens > (most := max(self.max_tokens, positions - positions % 8)):
                raise SemsearchError(f"{self.name} reads at most {most} tokens. Lower --max-tokens.")
            model.max_seq_length = settings.max_tokens
        if settings.pooling != "auto":
            if len(model) < 2 or not isinstance(model[1], Pooling):
                raise SemsearchError(f"{self.name} has no pooling layer to change. Leave out --pooling.")
            model[1] = Pooling(self.width, settings.pooling)
        if settings.dense:
            torch.manual_seed(settings.seed)
            last = [model.pop(len(model) - 1)] if self.is_normalised else []
            model.extend([Dense(model.get_embedding_dimension(), settings.dense).to(device), *last])
        if settings.max_tokens or settings.pooling != "auto" or settings.dense:
            self._choose_forward()

    @property
    def word_embeddings(self) -> Any:
        """The embedding table, or None for a model that is not a transformer."""
        bert = self.model.transformers_model
        return None if bert is None else bert.get_input_embeddings()

    def tokenise(self, texts: Iterable[tuple[str, Role]]) -> list[bytes]:
        """Return the ids of each text with its prompt, whole and without special tokens."""
        return self._ids([self.prompts[role] + text for text, role in texts])

    def forget_tokens(self) -> None:
        self._known.clear()

    def spread(self) -> float:
        """Return the model's spread, but at least 0.2, since an untrained encoder has almost none."""
        return float(np.clip(measure_spread(self), 0.2, 1))

    def embed(self, texts: Sequence[tuple[str, Role]]) -> Any:
        """Return vectors with gradients. A text that occurs twice is run once.

        What does not fit in memory at once keeps only its vectors, and is run again when their
        gradients are known. So any loss can have a large batch, at a third more work.
        """
        ways = {role: (prompt, self._most_ids(role)) for role, prompt in self.prompts.items()}
        role_of = {way: role for role, way in ways.items()}  # Roles that the model reads alike share a batch.
        inputs = [(text, role if self._pass is reference else role_of[ways[role]]) for text, role in texts]
        by_role = defaultdict(list)
        for text, role in dict.fromkeys(inputs):
            by_role[role].append(text)
        vectors, order, room = [], [], self._tokens_in_memory
        for role, own in by_role.items():
            ids = [whole[: ID_BYTES * self._most_ids(role)] for whole in self.tokenise((text, role) for text in own)]
            for batch in self._batches(self.tokenizer.framed(ids, own)):
                room -= len(batch.ids)
                run = self._forward if room >= 0 else partial(checkpoint, self._forward, use_reentrant=False)
                # The empty tensor tells `checkpoint` whose random numbers it has to replay.
                vectors.append(run(batch, role, torch.empty(0, device=self._device)))
                order += [(text, role) for text in batch.texts]
        places = {key: place for place, key in enumerate(order)}
        return torch.cat(vectors).index_select(0, to_device([places[key] for key in inputs], self._device))

    def runtime(self, characters: int, role: Role, exact: bool) -> Runtime:
        return self

    def run(self, blocks: Iterable[Tokens], role: Role) -> Outputs:
        was_training = self.model.training
        self.model.eval()
        try:
            for batch in (batch for block in blocks for batch in self._batches(block)):
                with torch.no_grad():
                    vectors = self._network.finished(self._forward(batch, role))
                yield batch.rows, vectors.cpu().numpy()
        finally:
            self.model.train(was_training)

    def tokens_in(self, memory: float) -> int:
        """How many tokens can be trained on at once in so many bytes."""
        layers = getattr(getattr(self.model.transformers_model, "config", None), "num_hidden_layers", 1)
        return int(memory / (layers * self.width * _BYTES_A_STATE))

    def _ids(self, texts: list[str]) -> list[bytes]:
        for new in text_blocks([text for text in dict.fromkeys(texts) if text not in self._known]):
            self._known.update(zip(new, self.tokenizer.ids(new), strict=True))
        return [self._known[text] for text in texts]

    def _choose_forward(self) -> None:
        self._network = network = SentenceNetwork(self.model.eval())
        self.dimension, self.max_tokens, self.prompts = network.dimension, network.max_tokens, network.prompts
        self.limits = network.limits
        self._device, check = network.device, Check(network, self.tokenizer)
        with self._autocast():
            forward = check.fastest(network, self.precision)
        if not forward and self.precision != "fp32":
            log.warning("%s loses too much in %s, so it is trained in float32.", self.name, self.precision)
            self.precision, forward = "fp32", check.fastest(network, "fp32")
        self._pass = forward or reference

    def _batches(self, tokens: Tokens) -> Iterator[Tokens]:
        budget = _CPU_BATCH_TOKENS if self._device.type == "cpu" else self._tokens_in_memory // 2
        return tokens.batches(partial(batch_size, self._pass, budget))

    def _forward(self, batch: Tokens, role: Role, *_: Any) -> Any:
        with self._autocast(), without_cudnn(self._device):
            return self._pass(self._network, batch, role).float()

    def _autocast(self) -> AbstractContextManager[Any]:
        half = _HALVES.get(self.precision)
        return torch.autocast(self._device.type, half, enabled=half is not None)  # type: ignore[no-any-return]

    @cached_property
    def _tokens_in_memory(self) -> int:
        if self._device.type != "cuda":
            return self.tokens_in(_CPU_BYTES)
        torch.cuda.empty_cache()  # What torch has kept from earlier work is free for this.
        return self.tokens_in(torch.cuda.mem_get_info(self._device)[0] * GPU_SHARE)


class WordShifts:
    """Trains the embeddings of just the tokens in the data, as shifts that `merge` adds to the table.

    The table is most of a multilingual model, and updating all of it would take a third of each step.
    """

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


def trainable(
    learner: Learner, sets: Sequence[Examples], settings: Settings
) -> tuple[list[dict[str, Any]], WordShifts | None]:
    """Return the optimiser's groups of weights. Biases, norms and word embeddings do not decay."""
    shifts = None
    if (table := learner.word_embeddings) is not None:
        table.requires_grad_(False)
        if settings.embedding_lr:
            ids = learner.tokenise({each for data in sets for each in data.inputs()})
            shifts = WordShifts(table, np.flatnonzero(np.bincount(np.frombuffer(b"".join(ids), np.int32))).tolist())
    weights = [weight for weight in learner.model.parameters() if weight.requires_grad]
    groups = [
        {"params": [w for w in weights if w.ndim > 1], "lr": settings.lr, "weight_decay": settings.weight_decay},
        {"params": [w for w in weights if w.ndim <= 1], "lr": settings.lr, "weight_decay": 0},
        {"params": [shifts.weight] if shifts else [], "lr": settings.embedding_lr, "weight_decay": 0},
    ]
    return groups, shifts
