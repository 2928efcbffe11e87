"""Each name of `training.objective`, and its class."""

from mmsimt.config.schema import TrainingConfig
from mmsimt.decoding.model import Model
from mmsimt.training.lattice import LatticeObjective
from mmsimt.training.paths import Objective, PathObjective

OBJECTIVES: dict[str, type[Objective]] = {
    "multi-path": PathObjective,
    "wait-k": PathObjective,
    "consecutive": PathObjective,
    "lattice": LatticeObjective,
}


def make_objective(model: Model, config: TrainingConfig) -> Objective:
    return OBJECTIVES[config.objective](model, config)
