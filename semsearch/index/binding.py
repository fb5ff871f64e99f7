"""Bind an index to one exact model."""

import logging
from dataclasses import replace
from pathlib import Path

from semsearch.drafts import flush_to_disk
from semsearch.encoding.encoder import Encoder
from semsearch.encoding.models import Model
from semsearch.errors import SemsearchError
from semsearch.index.chunking import CHUNKER_VERSION
from semsearch.index.folder import fresh_name
from semsearch.index.state import State

log = logging.getLogger(__name__)


def bind(state: State, encoder: Encoder, folder: Path) -> None:
    """Name the model in `state`. A local one is copied in, as its own folder may be trained over."""
    model = encoder.model
    state.model, state.fingerprint, state.revision = model.name, model.fingerprint, model.revision
    state.dimension, state.chunker_version, state.model_folder = encoder.dimension, CHUNKER_VERSION, None
    if model.folder:
        _copy_in(model, state, folder)


def restore_model(state: State, folder: Path, original: Model | None) -> bool:
    """If the index's copy of its model is damaged, copy it in again: from `original`, or from where it came."""
    own = state.bound_model(folder)
    if own is None or own.folder is None or own.is_intact():
        return False
    original = original or replace(own, folder=Path(own.name))
    if not original.is_intact():
        raise SemsearchError(
            f"The index's copy of its model, {own.folder}, is damaged, and {own.name} no longer holds that model. "
            "Run `semsearch index --model FOLDER` with a good copy, or with another model."
        )
    log.warning("The index's copy of its model was damaged, and is made again from %s.", original.folder)
    _copy_in(original, state, folder)
    return True


def _copy_in(model: Model, state: State, folder: Path) -> None:
    state.model_folder = fresh_name("model")
    model.copy_to(folder / state.model_folder)
    flush_to_disk(folder / state.model_folder)
