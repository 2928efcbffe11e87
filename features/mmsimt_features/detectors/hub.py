"""Loads a detector's transformers model from the Hugging Face hub or a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import transformers

from mmsimt_common.hub import fetch_weights, loading, refuse_missing_weights


def load_pretrained(model_class: Any, name: str, kinds: Sequence[str] = ()) -> tuple[Any, list[Path]]:
    """The model and its weights files, which are safetensors.

    `kinds` are the `model_type`s that hold such a model; by default, the class's own.
    """
    kinds = kinds or [model_class.config_class.model_type]
    with loading(name):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if config.model_type not in kinds:
            raise ValueError(f"it is a {config.model_type} model, not {kinds[0]}")
        weights = fetch_weights(name)
        # Of a whole CLIP, a tower's own config may give another size for the shared space.
        shared = {"projection_dim": config.projection_dim} if config.model_type == "clip" else {}
        model, report = model_class.from_pretrained(name, use_safetensors=True, output_loading_info=True, **shared)
        refuse_missing_weights(report)
    return model.float().eval(), weights
