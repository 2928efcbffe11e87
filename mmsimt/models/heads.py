"""The small networks that learned policies, and the segmenter, add to a translator."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmsimt.config.options import HasOptions
from mmsimt.config.parts import HEADS

if TYPE_CHECKING:
    from mmsimt.models.network import Network

HIDDEN = 128
REACH = 4  # the sentence tagger judges a word when it arrives, and again after each of the next REACH - 1


class Head(HasOptions, nn.Module):
    """Is stored with the network. It may take its sizes from `network`, but must not keep it."""

    def __init__(self, network: "Network", options: Any) -> None:
        super().__init__()
        self.options = options


class Heads(nn.ModuleDict):
    """A network's heads, each found by its name or its class."""

    def __getitem__(self, head: str | type[Head]) -> Any:
        return super().__getitem__(_key(head))

    def __setitem__(self, head: str | type[Head], module: nn.Module) -> None:
        super().__setitem__(_key(head), module)

    def __contains__(self, head: str | type[Head]) -> bool:
        return super().__contains__(_key(head))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(key.replace("/", ".") for key in self)


def _key(head: str | type[Head]) -> str:
    return HEADS.name_of(head).replace(".", "/")  # torch allows no dot in a module's name


class ActionHead(Head):
    """GSiMT's write logit. The paper's is linear in S(i,j).

    Ours also sees the two best log-probabilities, and the units read less the units written.
    """

    def __init__(self, network: "Network", options: Any) -> None:
        super().__init__(network, options)
        self.linear = network.config.action_head == "linear"
        if not self.linear:
            self.state = nn.Linear(network.state_width, HIDDEN)
            self.confidence = nn.Linear(4, HIDDEN, bias=False)
        self.output = nn.Linear(network.state_width if self.linear else HIDDEN, 1)

    def forward(self, states: Tensor, best: Tensor, lag: Tensor) -> Tensor:
        if self.linear:
            return self.output(states).squeeze(-1)
        numbers = torch.cat([best.exp(), best[..., :1], lag.clamp(-4, 8)[..., None] / 4], dim=-1)
        return self.output(F.relu(self.state(states) + self.confidence(numbers))).squeeze(-1)


class Recurrence(nn.GRU):
    """In float32: under any autocast, cuDNN would run it in float16, whose gradients need scaling."""

    def __init__(self, width: int) -> None:
        super().__init__(width, HIDDEN, batch_first=True)

    def forward(self, values: Tensor, hidden: Tensor | None = None) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        with torch.autocast(values.device.type, enabled=False):
            return super().forward(values.float(), hidden)


class RecurrentAgent(Head):
    """The agent of Gu et al. (2017). It observes the state, which holds the context, and the candidate."""

    def __init__(self, network: "Network", options: Any) -> None:
        super().__init__(network, options)
        observation = network.state_width + network.embedding_width
        self.norm = nn.LayerNorm(observation)
        self.recurrence = Recurrence(observation)
        self.output = nn.Linear(HIDDEN, 1)
        self.baseline = nn.Sequential(nn.Linear(HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1))

    def forward(self, observations: Tensor, hidden: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Write logits [batch, steps] and hidden states [batch, steps, HIDDEN]."""
        states, _ = self.recurrence(self.norm(observations), None if hidden is None else hidden[None])
        return self.output(states).squeeze(-1), states


class UnitTagger(Head):
    """Scores each place of a piece sequence from the pieces up to it: has a unit of meaning ended?"""

    def __init__(self, network: "Network", options: Any) -> None:
        super().__init__(network, options)
        self.recurrence = Recurrence(network.embedding_width)
        self.dropout = nn.Dropout(0.1)
        self.output = nn.Linear(HIDDEN, 1)

    def forward(self, embedded: Tensor) -> Tensor:
        return self.output(self.dropout(self.recurrence(self.dropout(embedded))[0])).squeeze(-1)


class SentenceTagger(Head):
    """After each word, gives a logit for "a sentence began d words ago", for each d below REACH."""

    def __init__(self, network: "Network", options: Any) -> None:
        super().__init__(network, options)
        self.norm = nn.LayerNorm(network.embedding_width)
        self.recurrence = Recurrence(network.embedding_width)
        self.dropout = nn.Dropout(0.1)
        self.output = nn.Linear(HIDDEN, REACH)

    def forward(self, embedded: Tensor, hidden: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """`embedded` is [batch, words, 2, width]: each word's first and last piece.

        Returns the logits [batch, words, REACH], and the state to go on from.
        """
        states, hidden = self.recurrence(self.dropout(self.norm(embedded.sum(2))), hidden)
        return self.output(self.dropout(states)), hidden
