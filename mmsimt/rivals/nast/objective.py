"""CTC with glancing, and for a second stage the expected overlap of bigrams."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from mmsimt.config.schema import Share
from mmsimt.data.batching import Batch
from mmsimt.models.layers import prefix_mask
from mmsimt.rivals.nast.alignment import best_alignment, bigram_overlap, ctc_nll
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
        glanced = None
        if self.options.glance:
            # Without its cache, since autocast would keep weights that have no gradient for the second pass.
            device = target.device.type
            with (
                torch.no_grad(),
                torch.autocast(device, enabled=torch.is_autocast_enabled(device), cache_enabled=False),
            ):
                logits = F.linear(network.slot_states(memory, image, arrived), weight)
                glanced = self._glance(logits, target, slots, lengths, batch)
        states = network.slot_states(memory, image, arrived, glanced)
        if self.options.loss == "ctc":
            return ctc_nll(states, weight, target, slots, lengths)
        log_probs = F.linear(states, weight).float().log_softmax(2)
        with torch.autocast(target.device.type, enabled=False):
            return (1 - bigram_overlap(log_probs, target, slots, lengths)) * batch.target_lengths.sum()

    def _glance(
        self, logits: Tensor, target: Tensor, slots: Tensor, lengths: Tensor, batch: Batch
    ) -> tuple[Tensor, Tensor]:
        right, real = best_alignment(logits, target, slots, lengths), prefix_mask(slots, logits.shape[1])
        missed = (logits.gather(2, right[..., None])[..., 0] < logits.amax(2)) & real
        shown = torch.rand(real.shape, device=real.device) < (self.options.glance * missed.sum(1) / slots)[:, None]
        if batch.output.pieces is not None:
            right = torch.from_numpy(batch.output.pieces).to(right.device, non_blocking=True)[right]
        return right, shown & real
