"""Turn texts into unit vectors, and score pairs of texts. Importing this does not import torch."""

from semsearch.encoding.base import (
    BACKGROUND_TEXTS,
    Background,
    BaseEncoder,
    NotFiniteError,
    Outputs,
    Runtime,
    measure_spread,
    text_blocks,
)
from semsearch.encoding.encoder import Encoder, OutsideEncoder, are_alike
from semsearch.encoding.models.cache import without_pickles
from semsearch.encoding.models.folder import holds_model, module_folders, names_own_code
from semsearch.encoding.models.identity import KEYWORD_WEIGHT, SEARCH_SETTINGS, AnyModel, Model, TextEmbedder
from semsearch.encoding.reranker import Reranker
from semsearch.encoding.tokens import ID_BYTES, Tokenizer, Tokens
