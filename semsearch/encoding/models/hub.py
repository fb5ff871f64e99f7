"""Fetch a model from Hugging Face, touching the network only if it is not on disk."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import get_cached_repo_tree, snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import (
    CachedRepoTreeNotFoundError,
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    IncompleteSnapshotError,
    LocalEntryNotFoundError,
)

from semsearch.encoding.models.folder import read_modules
from semsearch.errors import SemsearchError, first_line
from semsearch.files import without_hub_telemetry

log = logging.getLogger(__name__)

_SETTINGS = ["*.json", "*.jinja", "*.txt", "*.model"]
_FILES = [*_SETTINGS, "*.py", "*.safetensors", "*_Dense/pytorch_model.bin"]
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*"]
_NOT_FOUND = (401, 403, 404)


def fetch(name: str, revision: str | None = None) -> tuple[str, Path]:
    """Return a model's full name and its snapshot folder, which is named for the revision."""
    names = [name] if "/" in name else [f"sentence-transformers/{name}", name]
    for full_name in names:
        if folder := _on_disk(full_name, revision):
            return full_name, folder
    for full_name in names:
        if folder := _download(full_name, revision):
            return full_name, folder
    raise SemsearchError(
        f"There is no model named {name}, as a folder or on Hugging Face. Check the spelling; "
        "for a private model, run `hf auth login` first."
    )


def _on_disk(name: str, revision: str | None) -> Path | None:
    """Return a cached snapshot if it is complete. One without its pooling would load, and give wrong vectors."""
    patterns: dict[str, Any] = {"allow_patterns": _SETTINGS, "ignore_patterns": _OTHER_RUNTIMES}
    try:
        folder = Path(snapshot_download(name, revision=revision, local_files_only=True, **patterns))
    except (IncompleteSnapshotError, LocalEntryNotFoundError, HFValidationError):
        return None
    return folder if _has_all_weights(folder) and _has_settings(name, folder) else None


def _has_settings(name: str, folder: Path) -> bool:
    """Whether a snapshot has all its small files: by the hub's list, or else by what a sentence encoder needs."""
    with suppress(CachedRepoTreeNotFoundError):
        return bool(get_cached_repo_tree(name, revision=folder.name))
    modules = read_modules(folder)
    names = ["modules.json", "config.json"]
    names += ["config_sentence_transformers.json", "sentence_bert_config.json"] * bool(modules)
    return (
        all(try_to_load_from_cache(name, each, revision=folder.name) for each in names)  # There, or known to be absent.
        and any(path for pattern in ("tokenizer.json", "vocab.*", "*.model") for path in folder.rglob(pattern))
        and all(own["type"].endswith("Normalize") or any((folder / own["path"]).glob("*.json")) for own in modules)
    )


def _has_all_weights(folder: Path) -> bool:
    """Whether a snapshot has its weights, which an interrupted download lacks."""
    return any(map(_has_weights, [folder, *folder.glob("0_*")])) and all(map(_has_weights, folder.glob("*_Dense")))


def _has_weights(folder: Path) -> bool:
    for stem, suffix in (("model", "safetensors"), ("pytorch_model", "bin")):
        shards = list(folder.glob(f"{stem}-*-of-*.{suffix}"))
        if (folder / f"{stem}.{suffix}").exists() or (shards and len(shards) == int(shards[0].stem.split("-")[-1])):
            return True
    return False


def _download(name: str, revision: str | None) -> Path | None:
    @without_hub_telemetry()
    def download(patterns: list[str]) -> Path:
        return Path(
            snapshot_download(name, revision=revision, allow_patterns=patterns, ignore_patterns=_OTHER_RUNTIMES)
        )

    try:
        log.info("Looking for %s on Hugging Face; a model is downloaded once.", name)
        folder = download(_FILES)
        folder = folder if _has_all_weights(folder) else download(["*pytorch_model*.bin"])
        if not _has_settings(name, folder):  # Offline, the client hands back whatever is there.
            raise ConnectionError("the copy in the cache lacks some of its files")
        return folder
    except HFValidationError:
        return None
    except GatedRepoError as error:
        raise SemsearchError(f"{name} is gated. Accept its terms on Hugging Face, then run `hf auth login`.") from error
    except Exception as error:  # The HTTP client's own exceptions share no base with the hub's.
        answer = error if isinstance(error, HfHubHTTPError) else error.__cause__
        if isinstance(answer, HfHubHTTPError) and answer.response.status_code in _NOT_FOUND:
            return None
        raise SemsearchError(
            f"{name} is not whole on disk, and could not be downloaded from Hugging Face "
            f"({first_line(error.__cause__ or error)}). Check the network, or give --model a local folder."
        ) from error
