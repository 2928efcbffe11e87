"""Objectives that score one read path per sentence: consecutive, wait-k and multi-path."""

import torch
from torch import Tensor

from mmsimt.config.schema import TrainingConfig
from mmsimt.data.batching import Batch
from mmsimt.models.model import Model
from mmsimt.training.objectives.base import Objective


class PathObjective(Objective):
    """The smoothed loss of the target along the path that `reads` gives."""

    def __init__(self, model: Model, config: TrainingConfig) -> None:
        super().__init__(model, config)
        self.default_policy = self.default_policy or f"wait-k:k={config.k}"

    def reads(self, batch: Batch) -> Tensor:
        """[batch, target pieces]: the source units read before each piece."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        network = self.network
        visible = batch.visible.gather(1, self.reads(batch) - 1)
        image = network.see(batch.regions, batch.region_counts)  # the same for both passes of R-Drop

        def states() -> Tensor:
            return network.path_states(network.encode(batch.source, image), image, batch.previous, visible)

        return self.nll(states, batch)


class ConsecutiveObjective(PathObjective):
    default_policy = "consecutive"

    def reads(self, batch: Batch) -> Tensor:
        return batch.wait_k_reads(batch.source_lengths)


class WaitKObjective(PathObjective):
    def reads(self, batch: Batch) -> Tensor:
        return batch.wait_k_reads(torch.full_like(batch.source_lengths, self.config.k))


class MultiPathObjective(PathObjective):
    def reads(self, batch: Batch) -> Tensor:
        return multi_path_reads(batch, self.config)


def multi_path_reads(batch: Batch, config: TrainingConfig) -> Tensor:
    whole = batch.source_lengths
    full = torch.rand(len(whole), device=whole.device) < config.full_share
    return batch.wait_k_reads(torch.where(full, whole, torch.randint_like(whole, 1, config.max_k + 1)))
