"""Fetches a transformers model's weights from the Hugging Face hub or a folder, and says when that takes a download."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
import transformers
from transformers.utils import cached_file

from mmsimt_common.errors import UserError

log = logging.getLogger("mmsimt")

SAFETENSORS = "model.safetensors"
TORCH_WEIGHTS = "pytorch_model.bin"  # transformers reads it with torch's `weights_only`


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Keeps transformers quiet, and turns its failures into one line."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(f"Cannot load {name}: {' '.join(str(error).split())}") from error


def fetch_weights(name: str, revision: str | None = None, forms: Sequence[str] = (SAFETENSORS,)) -> list[Path]:
    """The file, or the shards, of the first of these forms that the model has."""
    for form in sorted(forms, key=lambda form: not _is_here(name, form, revision)):
        if _is_here(name, form, revision):
            return [fetch_file(name, form, revision)]
        index = cached_file(name, f"{form}.index.json", revision=revision, _raise_exceptions_for_missing_entries=False)
        if index:
            shards = sorted(set(json.loads(Path(index).read_bytes())["weight_map"].values()))
            return [fetch_file(name, shard, revision) for shard in shards]
        if not Path(name).is_dir() and huggingface_hub.file_exists(name, form, revision=revision):
            return [fetch_file(name, form, revision)]
    raise UserError(f"it has no {' or '.join(forms)}")


def refuse_missing_weights(report: dict[str, Any]) -> None:
    """transformers would fill them with random numbers."""
    if report["missing_keys"]:
        raise UserError(f"it lacks weights, such as {min(report['missing_keys'])}")


def _is_here(name: str, file: str, revision: str | None) -> bool:
    if Path(name).is_dir():
        return Path(name, file).is_file()
    return isinstance(huggingface_hub.try_to_load_from_cache(name, file, revision=revision), str)


def fetch_file(name: str, file: str, revision: str | None = None) -> Path:
    if not Path(name).is_dir() and not _is_here(name, file, revision):
        size = huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(name, file, revision=revision)).size or 0
        cache = huggingface_hub.constants.HF_HUB_CACHE
        log.warning("Downloading %s from Hugging Face, once: %s MB, into %s", name, f"{size / 1e6:,.0f}", cache)
    return Path(cached_file(name, file, revision=revision))
