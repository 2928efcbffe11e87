"""CTC with glancing, and for a second stage the expected overlap of bigrams."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from mmsimt.config.schema import Share
from mmsimt.data.batching import Batch
from mmsimt.models.layers import prefix_mask
from mmsimt.rivals.nast.alignment import BLANK, best_alignment, bigram_overlap
from mmsimt.rivals.nast.network import NastNetwork
from mmsimt.training.objectives.base import Objective


class NastObjective(Objective):
    needs_architecture = "nast"
    default_policy = "nast"
    network: NastNetwork

    class Options(Objective.Options):
        loss: Literal["ctc", "bigrams"] = "ctc"
        glance: Share = 0.4  # times the share of slots that a first pass gets wrong: those that are shown their piece

    def forward(self, batch: Batch) -> Tensor:
        network, arrived = self.network, batch.visible[:, -1]
        image = network.see(batch.regions, batch.region_counts)
        memory = network.encode(batch.source, image)
        weight, target = batch.output_layer(network.output_weight)
        slots, lengths = arrived * network.options.slots, batch.target_lengths - 1

        def log_probs(glanced: tuple[Tensor, Tensor] | None) -> Tensor:
            return F.linear(network.slot_states(memory, image, arrived, glanced), weight).float().log_softmax(2)

        glanced = None
        if self.options.glance:
            # Without its cache, since autocast would keep weights that have no gradient for the second pass.
            device = target.device.type
            with (
                torch.no_grad(),
                torch.autocast(device, enabled=torch.is_autocast_enabled(device), cache_enabled=False),
            ):
                glanced = self._glance(log_probs(None), target, slots, lengths, batch)
        if self.options.loss == "bigrams":
            with_glance = log_probs(glanced)
            with torch.autocast(target.device.type, enabled=False):
                return (1 - bigram_overlap(with_glance, target, slots, lengths)) * batch.target_lengths.sum()
        return F.ctc_loss(log_probs(glanced).transpose(0, 1), target, slots, lengths, BLANK, "sum", zero_infinity=True)

    def _glance(
        self, log_probs: Tensor, target: Tensor, slots: Tensor, lengths: Tensor, batch: Batch
    ) -> tuple[Tensor, Tensor]:
        right, real = best_alignment(log_probs, target, slots, lengths), prefix_mask(slots, log_probs.shape[1])
        missed = (log_probs.gather(2, right[..., None])[..., 0] < log_probs.amax(2)) & real
        shown = torch.rand(real.shape, device=real.device) < (self.options.glance * missed.sum(1) / slots)[:, None]
        if batch.output.pieces is not None:
            right = torch.from_numpy(batch.output.pieces).to(right.device, non_blocking=True)[right]
        return right, shown & real
