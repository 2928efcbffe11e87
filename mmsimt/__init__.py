"""Multimodal simultaneous machine translation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmsimt.decoding.translator import Translator
    from mmsimt.experiment.api import Run, run
    from mmsimt.stages.cascade import Cascade
    from mmsimt.stages.recognizer import Recognizer
    from mmsimt_common.errors import UserError

__all__ = ["Cascade", "Recognizer", "Run", "Translator", "UserError", "run"]

_HOMES = {
    "Cascade": "mmsimt.stages.cascade",
    "Recognizer": "mmsimt.stages.recognizer",
    "Run": "mmsimt.experiment.api",
    "Translator": "mmsimt.decoding.translator",
    "UserError": "mmsimt_common.errors",
    "run": "mmsimt.experiment.api",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that `mmsimt --help` does not wait for torch.
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'mmsimt' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
