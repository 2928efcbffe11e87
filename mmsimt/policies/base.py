"""What a policy is, and what it sees."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor

from mmsimt.config.schema import Head, Section
from mmsimt.data.corpus import Vocabularies
from mmsimt.data.subwords import END
from mmsimt.models.network import Network


@dataclass
class Prediction:
    """The model's view of the next target piece, for a batch of streams."""

    states: Tensor  # [batch, width]: S(i,j)
    logits: Tensor  # [batch, vocabulary]; -inf for pieces that may not be written now
    barred: Tensor  # [batch, few]: the logits that were replaced by -inf

    @cached_property
    def pieces(self) -> Tensor:
        """[batch]: the best piece."""
        # On a CPU, numpy's argmax is vectorised and torch's is not.
        return torch.from_numpy(self.logits.numpy().argmax(1)) if self.logits.is_cpu else self.logits.argmax(1)

    @cached_property
    def normalizer(self) -> Tensor:
        """Barred pieces count, so a model that wants to stop early looks unsure of every other piece."""
        top = self.logits.gather(1, self.pieces[:, None])
        allowed = (self.logits - top).exp_().sum(1, keepdim=True).log_() + top
        return allowed.logaddexp(self.barred.logsumexp(1, keepdim=True))

    @cached_property
    def best(self) -> Tensor:
        """[batch, 2]: the two best log-probabilities."""
        place = self.pieces[:, None]
        first = self.logits.gather(1, place)
        second = self.logits.scatter_(1, place, -torch.inf).amax(1, keepdim=True)
        self.logits.scatter_(1, place, first)
        return torch.cat([first, second], dim=1) - self.normalizer

    @property
    def wants_to_end(self) -> Tensor:
        """[batch]: whether the end of the sentence would be the best piece, were it allowed."""
        return self.barred[:, END] > self.logits.gather(1, self.pieces[:, None])[:, 0]

    @property
    def log_probs(self) -> Tensor:
        return self.logits - self.normalizer

    def __getitem__(self, rows: slice) -> "Prediction":
        return Prediction(self.states[rows], self.logits[rows], self.barred[rows])


@dataclass
class Step:
    """Streams that are about to read or write. A unit is a word, or a piece where the model says so."""

    prediction: Prediction  # what a write would write; a policy may put another in its place
    read: Tensor  # [batch]: source units read
    written: Tensor  # [batch]: complete target units written
    position: Tensor  # [batch]: target pieces written
    notes: list[dict[str, Any]]  # per stream, for the policy to keep its own state in
    network: Network
    vocabularies: Vocabularies
    length_ratio: float  # source units per target piece in the training text
    predict_earlier: Callable[[int], Prediction]  # the prediction without the last few units
    predict_closed: Callable[[], Prediction]  # the prediction if the sentence ended with what has been read
    source_pieces: Callable[[], list[list[int]]]  # what has been read


class Policy(Section):
    """Answers read or write. Its fields are the keys of its spec."""

    needs_head: ClassVar[Head | None] = None

    def min_read(self, written: int) -> int:
        """The source units to read before `write` is asked. These reads cost no model step."""
        return 1

    def write(self, step: Step) -> Tensor:
        """[batch] booleans. Once the whole source is read, the engine writes whatever the answer."""
        return step.read >= 0
