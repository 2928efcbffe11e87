"""Loads a transformers model from the Hugging Face hub or a folder."""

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

log = logging.getLogger(__name__)

WEIGHTS = "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Keeps transformers quiet, and turns its failures into one line."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(f"Cannot load {name}: {' '.join(str(error).split())}") from error


def load_pretrained(model_class: Any, name: str, kinds: Sequence[str] = ()) -> tuple[Any, list[Path]]:
    """The model and its weights files. Only safetensors are read, since other formats can run code.

    `kinds` are the `model_type`s that hold such a model; by default, the class's own.
    """
    kinds = kinds or [model_class.config_class.model_type]
    with loading(name):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if config.model_type not in kinds:
            raise ValueError(f"it is a {config.model_type} model, not {kinds[0]}")
        weights = [_fetch(name, file) for file in _weights_files(name)]
        # Of a whole CLIP, a tower's own config may give another size for the shared space.
        shared = {"projection_dim": config.projection_dim} if config.model_type == "clip" else {}
        model, report = model_class.from_pretrained(name, use_safetensors=True, output_loading_info=True, **shared)
    if report["missing_keys"]:  # transformers would fill them with random numbers
        raise UserError(f"{name} lacks weights, such as {min(report['missing_keys'])}")
    return model.float().eval(), weights


def _weights_files(name: str) -> list[str]:
    if _is_here(name, WEIGHTS):
        return [WEIGHTS]
    index = cached_file(name, SHARD_INDEX, _raise_exceptions_for_missing_entries=False)
    return sorted(set(json.loads(Path(index).read_bytes())["weight_map"].values())) if index else [WEIGHTS]


def _is_here(name: str, file: str) -> bool:
    if Path(name).is_dir():
        return Path(name, file).is_file()
    return isinstance(huggingface_hub.try_to_load_from_cache(name, file), str)


def _fetch(name: str, file: str) -> Path:
    if not Path(name).is_dir() and not _is_here(name, file):
        size = huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(name, file)).size or 0
        cache = huggingface_hub.constants.HF_HUB_CACHE
        log.warning("Downloading %s from Hugging Face, once: %s MB, into %s", name, f"{size / 1e6:,.0f}", cache)
    return Path(cached_file(name, file))
