"""What training minimises: one class for each value of `training.objective`."""

from mmsimt.data.batching import Batch
from mmsimt.training.objectives.base import Objective
from mmsimt.training.objectives.paths import MultiPathObjective, PathObjective

__all__ = ["Batch", "MultiPathObjective", "Objective", "PathObjective"]
