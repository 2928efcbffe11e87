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
    scores: Tensor  # [batch, the language's pieces]: logits, and -inf for pieces that may not be written now
    barred: Tensor  # [batch, few]: the logits that were replaced by -inf
    ids: Tensor | None = None  # the language's pieces, where they are not the whole vocabulary
    vocabulary: int = 0
    writing: Tensor | None = None  # [batch]: the action head's logit, where a picture has had its say in it

    @cached_property
    def pieces(self) -> Tensor:
        """[batch]: the best piece."""
        return self._to_ids(self._place[:, 0])

    @cached_property
    def best(self) -> Tensor:
        """[batch, 2]: the two best log-probabilities."""
        first = self._first
        second = self.scores.scatter_(1, self._place, -torch.inf).amax(1, keepdim=True)
        self.scores.scatter_(1, self._place, first)
        return torch.cat([first, second], dim=1) - self._normalizer

    @property
    def wants_to_end(self) -> Tensor:
        """[batch]: whether the end of the sentence would be the best piece, were it allowed."""
        return self.barred[:, END] > self._first[:, 0]

    @property
    def log_probs(self) -> Tensor:
        """[batch, vocabulary]"""
        own = self.scores - self._normalizer
        if self.ids is None:
            return own
        return own.new_full((len(own), self.vocabulary), -torch.inf).index_copy_(1, self.ids, own)

    def top(self, count: int) -> tuple[Tensor, Tensor]:
        """The log-probabilities and ids of the best pieces, [batch, count]."""
        scores, places = self.scores.topk(min(count, self.scores.shape[1] - END - 1))
        return scores - self._normalizer, self._to_ids(places)

    def normalizer_given(self, top: Tensor) -> Tensor:
        """`top` is the best score. Barred pieces count, so a model that wants to stop early looks unsure."""
        allowed = (self.scores - top).exp_().sum(1, keepdim=True).log_() + top
        return allowed.logaddexp(self.barred.logsumexp(1, keepdim=True))

    def __getitem__(self, rows: slice) -> "Prediction":
        writing = None if self.writing is None else self.writing[rows]
        return Prediction(self.states[rows], self.scores[rows], self.barred[rows], self.ids, self.vocabulary, writing)

    @cached_property
    def _place(self) -> Tensor:
        # On a CPU, numpy's argmax is vectorised and torch's is not.
        return (torch.from_numpy(self.scores.numpy().argmax(1)) if self.scores.is_cpu else self.scores.argmax(1))[
            :, None
        ]

    @cached_property
    def _first(self) -> Tensor:
        return self.scores.gather(1, self._place)

    @cached_property
    def _normalizer(self) -> Tensor:
        return self.normalizer_given(self._first)

    def _to_ids(self, places: Tensor) -> Tensor:
        return places if self.ids is None else self.ids[places]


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

    @property
    def uncounted(self) -> int:
        """Units that it has read but leaves out of its delays, to compare with tools that do not charge them."""
        return 0

    def write(self, step: Step) -> Tensor:
        """[batch] booleans. Once the whole source is read, the engine writes whatever the answer."""
        return step.read >= 0
