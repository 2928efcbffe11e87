"""The translation's loss under a curriculum that hides more and more source, and two costs on the transport."""

import functools

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from mmsimt.config.schema import Share, TrainingConfig
from mmsimt.data.batching import Batch
from mmsimt.models.layers import prefix_mask
from mmsimt.models.model import Model
from mmsimt.rivals.itst.network import ItstNetwork
from mmsimt.training.objectives.base import Objective


class ItstObjective(Objective):
    needs_architecture = "itst"
    default_policy = "itst"
    network: ItstNetwork
    batches: Tensor

    class Options(Objective.Options):
        decay: PositiveInt = 500  # batches, in which the bar falls by 1/e of its way down from 1; for WMT, 100,000
        last_bar: Share = 0.5
        lag_weight: NonNegativeFloat = 1.0
        sum_weight: NonNegativeFloat = 1.0

    def __init__(self, model: Model, config: TrainingConfig) -> None:
        super().__init__(model, config)
        self.register_buffer("batches", torch.zeros(()))

    def forward(self, batch: Batch) -> Tensor:
        network, arrived = self.network, batch.visible[:, -1]
        self.batches += 1
        bar = 1 - (1 - self.options.last_bar) * (1 - (-self.batches / self.options.decay).exp())
        image, visible = network.see(batch.regions, batch.region_counts), arrived[:, None].expand_as(batch.target)
        wait_2 = batch.visible.gather(1, batch.wait_k_reads(torch.full_like(batch.source_lengths, 2)) - 1)
        limit, costs = functools.partial(pieces_needed, bar=bar, least=wait_2), []

        def states() -> Tensor:
            own, shares = network.transported(
                network.encode(batch.source, image), image, batch.previous, visible, limit
            )
            lag, unevenness = transport_costs(shares, arrived, batch.target_lengths)
            costs.append(self.options.lag_weight * lag + self.options.sum_weight * unevenness)
            return own

        return self.nll(states, batch) + torch.stack(costs).mean()


def pieces_needed(shares: Tensor, bar: Tensor, least: Tensor) -> Tensor:
    """[batch, target pieces]: one past the source piece with which the sum reaches the bar. It never falls."""
    return ((shares.cumsum(2) < bar).sum(2) + 2).cummax(1).values.maximum(least)


def transport_costs(shares: Tensor, source_lengths: Tensor, target_lengths: Tensor) -> tuple[Tensor, Tensor]:
    """For mass that lies more than a piece from the diagonal, and for rows that do not sum to 1.

    `shares` is [batch, layers, target pieces, source pieces], and 0 past each source.
    """
    _, layers, n, m = shares.shape
    source, target = source_lengths[:, None, None], target_lengths[:, None, None]
    diagonal = torch.arange(1, n + 1, device=shares.device)[:, None] * source / target
    distance = ((torch.arange(1, m + 1, device=shares.device) - diagonal).abs() - 1).clamp(min=0) / (source * target)
    real, normalised = prefix_mask(target_lengths, n)[:, None, :, None], shares / shares.sum(3, keepdim=True)
    return (normalised * distance[:, None] * real).sum() / layers, ((shares - normalised) * real).norm()
