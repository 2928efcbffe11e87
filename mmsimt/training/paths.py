"""Objectives that score one read path per sentence: consecutive, wait-k and multi-path."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from mmsimt.config.schema import Head, TrainingConfig
from mmsimt.data.batching import Batch
from mmsimt.data.subwords import END
from mmsimt.decoding.model import Model
from mmsimt.lattice import weighted_nll


class Objective(nn.Module):
    """Called on a batch, gives the loss summed over it. The loop divides by the target pieces of the whole update."""

    default_policy: str | None  # None keeps that of the model that it starts from
    fixed_batches = False  # the same pairs stay together in every epoch, so that work on a batch can be kept

    def __init__(self, model: Model, config: TrainingConfig) -> None:
        super().__init__()
        self.model = model
        self.network = model.network
        self.config = config
        self.network.heads.requires_grad_(False)  # inherited heads stay as they are
        if self.network.fusion.candidates:  # it only reranks, which the lattice objective alone trains
            self.network.fusion.requires_grad_(False)

    def train_only(self, head: Head) -> None:
        self.network.requires_grad_(False)
        self.network.heads[head].requires_grad_()

    def nll(self, states: Callable[[], Tensor], batch: Batch) -> Tensor:
        """The smoothed loss of the target. Each call of `states` gives one per target piece, under fresh dropout."""
        config = self.config
        passes = 2 if config.consistency else 1
        vectors = [self.network.readout(states().flatten(0, 1).index_select(0, batch.real)) for _ in range(passes)]
        weight, target = batch.output_layer(self.network.target_embedding.weight)
        twins, targets = torch.stack(vectors, 1).flatten(0, 1), target.flatten()[batch.real].repeat_interleave(passes)
        loss = weighted_nll(twins, weight, targets, None, config.label_smoothing, config.consistency)
        return loss / passes


class PathObjective(Objective):
    def __init__(self, model: Model, config: TrainingConfig) -> None:
        super().__init__(model, config)
        self.default_policy = "consecutive" if config.objective == "consecutive" else f"wait-k:k={config.k}"

    def forward(self, batch: Batch) -> Tensor:
        visible = batch.visible.gather(1, wait_k_reads(batch, self._draw_k(batch)) - 1)
        image = self.network.see(batch.regions, batch.region_counts)

        def states() -> Tensor:
            return self.network.path_states(self.network.encode(batch.source, image), image, batch.previous, visible)

        return self.nll(states, batch)

    def _draw_k(self, batch: Batch) -> Tensor:
        whole = batch.source_lengths
        if self.config.objective == "multi-path":
            return draw_multi_path_k(batch, self.config)
        return whole if self.config.objective == "consecutive" else torch.full_like(whole, self.config.k)


def draw_multi_path_k(batch: Batch, config: TrainingConfig) -> Tensor:
    whole = batch.source_lengths
    full = torch.rand(len(whole), device=whole.device) < config.full_share
    return torch.where(full, whole, torch.randint_like(whole, 1, config.max_k + 1))


def wait_k_reads(batch: Batch, k: Tensor) -> Tensor:
    """[batch, target pieces]: the source units read before each piece. END waits for the whole source."""
    whole = batch.source_lengths[:, None]
    return torch.where(batch.target == END, whole, torch.minimum(k[:, None] + batch.written, whole))
