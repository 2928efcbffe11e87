"""The ways in which a picture enters a network: one class for each value of `model.fusion`."""

from mmsimt.models.fusions.base import Fusion, Reranking

__all__ = ["Fusion", "Reranking"]
