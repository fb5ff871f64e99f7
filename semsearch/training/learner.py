"""The model in training: its layout, which weights move, and its vectors with and without gradients."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling
from sentence_transformers.util import batch_to_device
from torch.utils.checkpoint import checkpoint

from semsearch.encoding.loading import has_routes, token_limit
from semsearch.encoding.torch_runtime import padded_batches
from semsearch.encoding.whole_texts import Advance, Role, WholeTextEncoder, plain_tokenizer
from semsearch.encoding.yardstick import measure_spread
from semsearch.errors import SemsearchError
from semsearch.training.packing import packed
from semsearch.training.settings import Settings

_BYTES_A_STATE = 80  # What the backward pass keeps, for each token, layer and hidden dimension.
_CPU_BYTES = 2.5e9
_CPU_BATCH_TOKENS = 2048  # Larger ones fall out of the processor's cache.


class Learner(WholeTextEncoder):
    def __init__(self, name: str, model: Any) -> None:
        if has_routes(model):
            raise SemsearchError(f"{name} has a Router, which cannot be trained here. Use another base.")
        self.name, self.model = name, model
        self.prompts = {role: model.prompts[role] for role in ("query", "document", "text")}
        self.dimension, self.max_tokens = model.get_embedding_dimension(), token_limit(model)

    @cached_property
    def tokenizer(self) -> Any:
        return plain_tokenizer(self.model.tokenizer)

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
        self.dimension, self.max_tokens = model.get_embedding_dimension(), token_limit(model)

    @property
    def word_embeddings(self) -> Any:
        """None for a model that is no transformer, and so trains like any other layer."""
        bert = self.model.transformers_model
        return None if bert is None else bert.get_input_embeddings()

    def tokens_in(self, texts: Iterable[str]) -> list[int]:
        return sorted({id for found in self._tokenised(list(set(texts))) for id in found.ids})

    def spread(self) -> float:
        """An untrained encoder may have almost none, which would make for a wild scale."""
        return float(np.clip(measure_spread(self), 0.2, 1))

    def embed(self, texts: Sequence[tuple[str, Role]]) -> Any:
        """Return vectors with gradients. A text that occurs twice is run once.

        What does not fit in memory at once keeps only its vectors, and is run again when their
        gradients are known. So any loss can have a large batch, at a third more work.
        """
        inputs = [(self.prompts[role], text) for text, role in texts]
        by_prompt = defaultdict(list)
        for prompt, text in dict.fromkeys(inputs):
            by_prompt[prompt].append(text)
        vectors, order, room = [], [], self._tokens_in_memory
        for prompt, own in by_prompt.items():
            lengths = [min(count + 2, self.max_tokens) for count in self.count_tokens(own)]
            for rows, features in self._batches(own, lengths, prompt):
                room -= sum(lengths[row] for row in rows)
                run = self._forward if room >= 0 else partial(checkpoint, self._forward, use_reentrant=False)
                vectors.append(run(features))
                order += [(prompt, own[row]) for row in rows]
        places = {key: place for place, key in enumerate(order)}
        return torch.cat(vectors).float()[[places[key] for key in inputs]]

    def _run(self, texts: list[str], encodings: list[Any], role: Role, exact: bool, advance: Advance) -> np.ndarray:
        vectors = np.empty((len(texts), self.dimension), dtype=np.float32)
        was_training = self.model.training
        self.model.eval()
        with torch.no_grad():
            for rows, features in self._batches(texts, [len(each) for each in encodings], self.prompts[role]):
                vectors[rows] = torch.nn.functional.normalize(self._forward(features), dim=-1).cpu().numpy()
                advance(len(rows))
        self.model.train(was_training)
        return vectors

    def _batches(self, texts: list[str], lengths: list[int], prompt: str) -> Iterator[tuple[list[int], Any]]:
        budget = _CPU_BATCH_TOKENS if self.model.device.type == "cpu" else self._tokens_in_memory // 2
        for rows in padded_batches(lengths, budget):
            features = self.model.preprocess([texts[row] for row in rows], prompt=prompt or None)
            yield rows, batch_to_device(dict(features), self.model.device)

    def _forward(self, features: dict[str, Any]) -> Any:
        with packed(self.model):
            return self.model(dict(features))["sentence_embedding"]

    @cached_property
    def _tokens_in_memory(self) -> int:
        config, device = getattr(self.model.transformers_model, "config", None), self.model.device
        states = getattr(config, "num_hidden_layers", 1) * self.width
        memory = torch.cuda.mem_get_info(device)[0] / 4 if device.type == "cuda" else _CPU_BYTES
        return int(memory / (states * _BYTES_A_STATE))
