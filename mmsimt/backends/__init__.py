"""What runs a model for the engine."""

from mmsimt.backends.base import Backend, Row, Source
from mmsimt.backends.choice import FastestBackend, backend_for
from mmsimt.backends.native import NativeBackend
from mmsimt.backends.prediction import OutputPieces, Prediction

__all__ = ["Backend", "FastestBackend", "NativeBackend", "OutputPieces", "Prediction", "Row", "Source", "backend_for"]
