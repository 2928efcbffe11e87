"""Loads a transformers model from the Hugging Face hub or a folder."""

from pathlib import Path
from typing import Any

from transformers import AutoConfig
from transformers.utils import cached_file, logging

from mmsimt_features.errors import UserError


def load_pretrained(model_class: Any, name: str) -> tuple[Any, Path]:
    """The model and its weights file. Only safetensors are read, since other formats can run code."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if not isinstance(config, model_class.config_class):
            raise ValueError(f"it is a {config.model_type} model, not {model_class.config_class.model_type}")
        weights = Path(cached_file(name, "model.safetensors"))
        model, report = model_class.from_pretrained(name, use_safetensors=True, output_loading_info=True)
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot load {name}: {' '.join(str(error).split())}") from error
    if report["missing_keys"]:  # transformers would fill them with random numbers
        raise UserError(f"{name} lacks weights, such as {min(report['missing_keys'])}")
    return model.eval(), weights
