"""Which state writes each piece is hidden, and the forward algorithm sums over the choices."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F

from mmsimt.data.batching import Batch
from mmsimt.lattice import word_scores
from mmsimt.models.layers import prefix_mask
from mmsimt.rivals.hmt.network import HmtNetwork
from mmsimt.training.objectives.base import Objective

IMPOSSIBLE = -1e4  # as a log-probability; -inf would make gradients that are not numbers


class HmtObjective(Objective):
    needs_architecture = "hmt"
    default_policy = "hmt"
    network: HmtNetwork

    class Options(Objective.Options):
        lag_weight: NonNegativeFloat = 1.0
        state_weight: NonNegativeFloat = 1.0
        # Not in the paper. Waiting gains nothing at first, and Muon would drive the logits to where they stop learning.
        logit_weight: NonNegativeFloat = 1e-4

    def forward(self, batch: Batch) -> Tensor:
        network, count = self.network, self.network.options.states
        image = network.see(batch.regions, batch.region_counts)
        first = torch.full_like(batch.source_lengths, network.options.first)
        reads = torch.stack([batch.wait_k_reads(first + state) for state in range(count)], dim=2)
        memory, visible = network.encode(batch.source, image), batch.visible.gather(1, reads.flatten(1) - 1)
        states, logits = network.states(memory, image, batch.previous, network.moments(batch.written), visible)
        states, logits = states.unflatten(1, (-1, count)), logits.unflatten(1, (-1, count))
        weight, target = batch.output_layer(network.output_weight)
        cells, wanted = batch.unpadded(states).flatten(0, 1), batch.unpadded(target).repeat_interleave(count)
        log_probs = word_scores(cells, weight, wanted, self.config.label_smoothing, best=False).log_probs
        scores = log_probs.view(-1, count).float()
        emissions = logits.new_zeros(target.numel(), count).index_copy(0, batch.real, scores).view_as(logits)
        likelihood, lag = forward_algorithm(emissions, logits, reads, batch.target_lengths)
        options = self.options
        further = (
            options.logit_weight * batch.unpadded(logits).square().sum() - options.state_weight * scores.mean(1).sum()
        )
        return (options.lag_weight * lag - likelihood).sum() + further


def forward_algorithm(emissions: Tensor, logits: Tensor, moments: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """For each sentence: the log-likelihood, and the mean expected lag behind the first states, where there is any.

    The three tensors are [batch, target pieces, states]: log-probabilities of the piece, logits of writing, and source
    units seen. The states are asked in turn, from the first that has seen as much as the last writer. The last writes.
    """
    stop, go_on = F.pad(F.logsigmoid(logits[..., :-1]), (0, 1)), F.pad(F.logsigmoid(-logits[..., :-1]), (1, 0))
    chances = stop + go_on.cumsum(2)
    earlier = F.pad(moments[:, :-1], (0, 0, 1, 0))
    behind = moments[:, :, None, :] < earlier[..., None]
    moves = chances[:, :, None, :].masked_fill(behind, IMPOSSIBLE).log_softmax(3)  # [batch, pieces, from, to]
    # The likelihood's sums and the policy's own go through the recursion together.
    steps = torch.stack([moves + emissions[:, :, None, :], moves]).unbind(2)
    sums = [steps[0][:, :, 0]]
    for step in steps[1:]:
        sums.append((sums[-1][..., None] + step).logsumexp(2))
    joint, prior = torch.stack(sums, dim=2)
    likelihood = joint.logsumexp(2).gather(1, lengths[:, None] - 1)[:, 0]
    extra = (prior.exp() * (moments - moments[..., :1])).sum(2) * prefix_mask(lengths, moments.shape[1])
    return likelihood, extra.sum(1) / (extra > 0).sum(1).clamp(min=1)
