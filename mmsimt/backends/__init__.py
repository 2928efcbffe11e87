"""What runs a model for the engine."""

from mmsimt.backends.base import Backend, Row, Source
from mmsimt.backends.native import NativeBackend
from mmsimt.backends.prediction import OutputPieces, Prediction
from mmsimt.models.model import Model

__all__ = ["Backend", "NativeBackend", "OutputPieces", "Prediction", "Row", "Source", "backend_for"]


def backend_for(model: Model) -> Backend:
    """A new one, of the kind that the model needs."""
    if model.card.pretrained:
        from mmsimt.backends.huggingface import HuggingFaceBackend  # transformers is slow to import

        return HuggingFaceBackend(model)
    return (model.network.backend or NativeBackend)(model)
