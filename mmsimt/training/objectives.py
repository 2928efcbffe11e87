"""Each name of `training.objective`, and its class."""

from mmsimt.config.schema import TrainingConfig
from mmsimt.decoding.model import Model
from mmsimt.training.lattice import LatticeObjective
from mmsimt.training.paths import Objective, PathObjective
from mmsimt.training.reinforce import ReinforceObjective
from mmsimt.training.segmenter import SegmenterObjective
from mmsimt.training.units import UnitObjective

OBJECTIVES: dict[str, type[Objective]] = {
    "multi-path": PathObjective,
    "wait-k": PathObjective,
    "consecutive": PathObjective,
    "lattice": LatticeObjective,
    "rl": ReinforceObjective,
    "meaningful-unit": UnitObjective,
    "segmenter": SegmenterObjective,
}


def make_objective(model: Model, config: TrainingConfig) -> Objective:
    return OBJECTIVES[config.objective](model, config)
