"""The small networks that learned policies add to a translator."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmsimt.config.schema import Head
from mmsimt.models.network import Network
from mmsimt.models.segmenter import SentenceTagger

HIDDEN = 128


class LinearActionHead(nn.Module):
    """The paper's write logit: linear in S(i,j)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.output = nn.Linear(width, 1)

    def forward(self, states: Tensor, best: Tensor, lag: Tensor) -> Tensor:
        return self.output(states).squeeze(-1)


class ConfidenceActionHead(nn.Module):
    """A write logit that also sees the two best log-probabilities, and the units read less the units written."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.state = nn.Linear(width, HIDDEN)
        self.confidence = nn.Linear(4, HIDDEN, bias=False)
        self.output = nn.Linear(HIDDEN, 1)

    def forward(self, states: Tensor, best: Tensor, lag: Tensor) -> Tensor:
        numbers = torch.cat([best.exp(), best[..., :1], lag.clamp(-4, 8)[..., None] / 4], dim=-1)
        return self.output(F.relu(self.state(states) + self.confidence(numbers))).squeeze(-1)


class Agent(nn.Module):
    """The recurrent agent of Gu et al. (2017). It observes the state, which holds the context, and the candidate."""

    def __init__(self, observation: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(observation)
        self.recurrence = nn.GRU(observation, HIDDEN, batch_first=True)
        self.output = nn.Linear(HIDDEN, 1)
        self.baseline = nn.Sequential(nn.Linear(HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1))

    def forward(self, observations: Tensor, hidden: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Write logits [batch, steps] and hidden states [batch, steps, HIDDEN]."""
        states, _ = self.recurrence(self.norm(observations), None if hidden is None else hidden[None])
        return self.output(states).squeeze(-1), states


class BoundaryTagger(nn.Module):
    """Scores each place of a piece sequence from the pieces up to it: has a boundary been passed?"""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.recurrence = nn.GRU(width, HIDDEN, batch_first=True)
        self.dropout = nn.Dropout(0.1)
        self.output = nn.Linear(HIDDEN, 1)

    def forward(self, embedded: Tensor) -> Tensor:
        return self.output(self.dropout(self.recurrence(self.dropout(embedded))[0])).squeeze(-1)


def add_head(network: Network, head: Head) -> None:
    """Does nothing if the network has that head already."""
    if head in network.heads:
        return
    width, embedding = network.state_width, network.target_embedding.weight.shape[1]
    module: nn.Module
    if head == "action":
        module = (LinearActionHead if network.config.action_head == "linear" else ConfidenceActionHead)(width)
    elif head == "agent":
        module = Agent(width + embedding)
    elif head == "segmenter":
        module = SentenceTagger(embedding)
    else:
        module = BoundaryTagger(embedding)
    network.heads[head] = module.to(network.device)
