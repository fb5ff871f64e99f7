"""Bind an index to one exact model."""

from pathlib import Path

from semsearch.drafts import flush_to_disk
from semsearch.encoding.encoder import Encoder
from semsearch.index.chunking import CHUNKER_VERSION
from semsearch.index.folder import fresh_name
from semsearch.index.state import State


def bind(state: State, encoder: Encoder, folder: Path) -> None:
    """Name the model in `state`. A local one is copied in, as its own folder may be trained over."""
    model = encoder.model
    state.model, state.fingerprint, state.revision = model.name, model.fingerprint, model.revision
    state.dimension, state.chunker_version, state.model_folder = encoder.dimension, CHUNKER_VERSION, None
    if model.folder:
        state.model_folder = fresh_name("model")
        model.copy_to(folder / state.model_folder)
        flush_to_disk(folder / state.model_folder)
