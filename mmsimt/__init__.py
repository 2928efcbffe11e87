"""Multimodal simultaneous machine translation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmsimt.decoding.translator import Translator

__all__ = ["Translator"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `mmsimt --help` does not wait for torch.
    if name == "Translator":
        return import_module("mmsimt.decoding.translator").Translator
    raise AttributeError(f"module 'mmsimt' has no attribute {name!r}")
