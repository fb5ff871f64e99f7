"""Fetch a model from Hugging Face, touching the network only if it is not on disk."""

import logging
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    IncompleteSnapshotError,
    LocalEntryNotFoundError,
)

from semsearch.errors import SemsearchError, first_line

log = logging.getLogger(__name__)

_FILES = ["*.json", "*.txt", "*.model", "*.py", "*.safetensors", "*_Dense/pytorch_model.bin"]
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
    try:
        folder = Path(snapshot_download(name, revision=revision, local_files_only=True))
    except IncompleteSnapshotError as partial:  # Normal: nobody downloads every format of the weights.
        folder = Path(partial.snapshot_path)
    except (LocalEntryNotFoundError, HFValidationError):
        return None
    return folder if _is_whole(folder) else None


def _is_whole(folder: Path) -> bool:
    """Whether a snapshot can be loaded. An interrupted download has the small files and no weights."""
    return any(map(_has_weights, [folder, *folder.glob("0_*")])) and all(map(_has_weights, folder.glob("*_Dense")))


def _has_weights(folder: Path) -> bool:
    for stem, suffix in (("model", "safetensors"), ("pytorch_model", "bin")):
        shards = list(folder.glob(f"{stem}-*-of-*.{suffix}"))
        if (folder / f"{stem}.{suffix}").exists() or (shards and len(shards) == int(shards[0].stem.split("-")[-1])):
            return True
    return False


def _download(name: str, revision: str | None) -> Path | None:
    def download(patterns: list[str]) -> Path:
        return Path(
            snapshot_download(name, revision=revision, allow_patterns=patterns, ignore_patterns=_OTHER_RUNTIMES)
        )

    try:
        log.info("Looking for %s on Hugging Face; a model is downloaded once.", name)
        folder = download(_FILES)
        return folder if _is_whole(folder) else download(["*pytorch_model*.bin"])
    except HFValidationError:
        return None
    except GatedRepoError as error:
        raise SemsearchError(f"{name} is gated. Accept its terms on Hugging Face, then run `hf auth login`.") from error
    except Exception as error:  # The HTTP client's own exceptions share no base with the hub's.
        answer = error if isinstance(error, HfHubHTTPError) else error.__cause__
        if isinstance(answer, HfHubHTTPError) and answer.response.status_code in _NOT_FOUND:
            return None
        raise SemsearchError(
            f"{name} is not on disk, and could not be downloaded from Hugging Face "
            f"({first_line(error.__cause__ or error)}). Check the network, or give --model a local folder."
        ) from error
