"""An objective: the focal loss (Lin et al. 2017), with a temperature that is learned beside the network."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional as F

from mmsimt.config.schema import TrainingConfig
from mmsimt.models.model import Model
from mmsimt.training.objectives import Batch, MultiPathObjective


class Focal(MultiPathObjective):
    """Along the usual random wait-k paths, the pieces that are already easy count for less."""

    class Options(MultiPathObjective.Options):
        gamma: NonNegativeFloat = 1.0

    def __init__(self, model: Model, config: TrainingConfig) -> None:
        super().__init__(model, config)
        self.log_temperature = nn.Parameter(torch.zeros(()))

    def forward(self, batch: Batch) -> Tensor:
        logits, target = self.logits(self.states(batch, self.reads(batch)), batch)
        losses = F.cross_entropy(logits / self.log_temperature.exp(), target, reduction="none")
        doubt = 1 - torch.exp(-losses.detach())
        return (doubt**self.options.gamma * losses).sum()
