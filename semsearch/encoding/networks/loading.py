"""Load a model into torch, refusing one that would give meaningless vectors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Router

from semsearch.choices import Role
from semsearch.encoding.models.folder import module_folders, names_own_code
from semsearch.encoding.models.identity import known_prompts
from semsearch.errors import SemsearchError, first_line

_MAX_TOKENS = 8192  # Some models declare no limit, or one whose attention would not fit in memory.
_OPTIONS = {"dtype": torch.float32, "use_kernels": False}  # On a GPU, transformers would download kernels and run them.


def load_encoder(name: str, folder: Path, trust_remote_code: bool) -> SentenceTransformer:
    """Load in float32 on the CPU, with `query`, `document` and `text` prompts all set."""
    with _loading(name, folder, trust_remote_code):
        model = SentenceTransformer(
            str(folder), device="cpu", trust_remote_code=trust_remote_code, model_kwargs=dict(_OPTIONS)
        )
        if model.transformers_model is not None:
            _refuse_missing_weights(name, model.transformers_model, folder / module_folders(folder)[0])
    own = {key: prompt for key, prompt in model.prompts.items() if prompt}
    default = own.get(model.default_prompt_name, "")
    own = own or known_prompts(name)
    model.prompts |= {
        "query": own.get("query", default),
        "document": own.get("document") or own.get("passage") or own.get("corpus", default),
        "text": own.get("text", default),
    }
    return model.eval()


def load_reranker(name: str, folder: Path, trust_remote_code: bool) -> tuple[Any, Any]:
    """Load a cross-encoder and its tokenizer."""
    with _loading(name, folder, trust_remote_code):
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            folder, trust_remote_code=trust_remote_code, **_OPTIONS
        )
        _refuse_missing_weights(name, model, folder)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
    return model.eval(), tokenizer


def load_generator(name: str, folder: Path, trust_remote_code: bool) -> tuple[Any, Any]:
    """Load a language model, in the precision in which it was saved, and its tokenizer."""
    with _loading(name, folder, trust_remote_code):
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code)
        kind = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
        model = kind.from_pretrained(folder, trust_remote_code=trust_remote_code, dtype="auto")
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
    if not (config.is_encoder_decoder or tokenizer.chat_template):
        raise SemsearchError(f"{name} does not follow instructions: it has no chat template. Name an instruct model.")
    return model.eval(), tokenizer


def token_limit(model: SentenceTransformer) -> int:
    return int(min(model.max_seq_length or _MAX_TOKENS, _MAX_TOKENS))


def role_limits(model: SentenceTransformer) -> dict[Role, int]:
    """Return the token limits of a model that reads less of a query, or of a document, than it could."""
    own = {role: getattr(model[0], f"{role}_length", None) for role in get_args(Role)}
    return {role: min(limit, _MAX_TOKENS) for role, limit in own.items() if limit}


def has_routes(model: Any) -> bool:
    """Whether queries and documents go through different layers, which one ONNX graph cannot hold."""
    return any(isinstance(module, Router) for module in model.children())


@contextmanager
def _loading(name: str, folder: Path, trust_remote_code: bool) -> Iterator[None]:
    if not trust_remote_code and names_own_code(folder):
        raise SemsearchError(
            f"{name} needs Python code of its own. If you have read that code and trust it, pass --trust-remote-code."
        )
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except SemsearchError:
        raise
    except Exception as error:  # A broken or foreign checkpoint can fail in any way.
        raise SemsearchError(f"{name} could not be loaded: {first_line(error)}. Try another model.") from error


def _refuse_missing_weights(name: str, model: Any, folder: Path) -> None:
    """Raise if the checkpoint lacks layers, which transformers would fill with random numbers."""
    _, report = type(model).from_pretrained(folder, config=model.config, output_loading_info=True)
    # Sentence encoders pool for themselves, and are often saved without BERT's pooler.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise SemsearchError(
            f"{name} lacks {len(missing)} of its weights, such as {missing[0]}, so its answers would be "
            "random. Use a complete model of the right kind."
        )
