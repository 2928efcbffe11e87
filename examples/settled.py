"""A learned policy: a head says whether the best piece has settled, or would change with more source."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmsimt.models.heads import Head
from mmsimt.models.network import Network
from mmsimt.policies import Policy, Step
from mmsimt.training.objectives import Batch, Objective


class SettledHead(Head):
    class Options(Head.Options):
        hidden: int = 64

    def __init__(self, network: Network, options: Any) -> None:
        super().__init__(network, options)
        self.hidden = nn.Linear(network.state_width, options.hidden)
        self.output = nn.Linear(options.hidden, 1)

    def forward(self, states: Tensor) -> Tensor:
        return self.output(F.relu(self.hidden(states)))[:, 0]


class Settled(Policy):
    needs_head = SettledHead

    threshold: float = 0.8

    def write(self, step: Step) -> Tensor:
        return step.network.heads[SettledHead](step.prediction.states).sigmoid() > self.threshold


class SettledObjective(Objective):
    """Labels a random prefix for each piece by whether the frozen translator agrees there with the whole sentence."""

    trains_head = SettledHead
    default_policy = Settled

    def forward(self, batch: Batch) -> Tensor:
        self.network.eval()
        with torch.no_grad():
            early = self.states(batch, batch.wait_k_reads(torch.randint_like(batch.source_lengths, -1, 5)))
            whole = self.states(batch, batch.wait_k_reads(batch.source_lengths))
            settled = self.logits(early, batch)[0].argmax(1) == self.logits(whole, batch)[0].argmax(1)
        logits = self.network.heads[SettledHead](batch.unpadded(early))
        return F.binary_cross_entropy_with_logits(logits.float(), settled.float(), reduction="sum")
