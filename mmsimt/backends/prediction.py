"""A model's view of the next target piece."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmsimt.data.tokenizer import Tokenizer


def best_places(scores: Tensor) -> Tensor:
    return _tensor(_quick(scores).argmax(1))


def _quick(values: Tensor) -> Any:
    """On a CPU, the same memory as numpy sees it: its calls cost less than torch's, and its argmax is vectorised."""
    return (values.detach() if values.requires_grad else values).numpy() if values.is_cpu else values


def _tensor(values: Any) -> Tensor:
    return torch.from_numpy(values) if isinstance(values, np.ndarray) else values


class OutputPieces:
    """The pieces that a target language may write. A place among them is a column of the logits."""

    def __init__(self, tokenizer: Tokenizer, pieces: np.ndarray | None, device: torch.device) -> None:
        """`pieces` ascend, and hold the special ones. None is the whole vocabulary."""
        self.vocabulary = len(tokenizer)
        self.ids = None if pieces is None else torch.from_numpy(pieces).to(device)
        special = tokenizer.special if pieces is None else np.searchsorted(pieces, tokenizer.special).tolist()
        self.special = torch.tensor(special, device=device)
        allowed = torch.zeros(2, len(special), device=device)  # before the source has ended, and after
        allowed[1, -1] = 1
        self._special, self._bars, self._lifts = map(_quick, (self.special, allowed.log(), (1 - allowed).log()))

    def prediction(self, states: Tensor, logits: Tensor, may_end: Tensor | None) -> "Prediction":
        """Bars the special pieces in `logits`, but for the end in the rows that `may_end`, if there are any."""
        scores = _quick(logits)
        special = scores[:, self._special]
        if may_end is None:
            scores[:, self._special] = self._bars[0]
        else:
            rows = _quick(may_end)
            scores[:, self._special] = special + self._bars[rows]
            special += self._lifts[rows]
        return Prediction(states, logits, _tensor(special), self)

    def select(self, weight: Tensor) -> Tensor:
        """Their rows of the output layer."""
        return weight if self.ids is None else weight[self.ids]

    def to_ids(self, places: Tensor) -> Tensor:
        return places if self.ids is None else self.ids.take(places)

    def to_places(self, ids: Tensor) -> Tensor:
        return ids if self.ids is None else torch.searchsorted(self.ids, ids)


@dataclass
class Prediction:
    """For a batch of streams."""

    states: Tensor  # [batch, width]: S(i,j)
    scores: Tensor  # [batch, the language's pieces]: logits, and -inf for pieces that may not be written now
    barred: Tensor  # [batch, special pieces]: the logits that were replaced by -inf; the end's is the last
    output: OutputPieces
    extras: dict[str, Tensor] = field(default_factory=dict)  # whatever else the backend knows, each [batch, ...]
    chosen: Tensor | None = None  # [batch]: the best places; unless they are given, those of the highest scores
    normalized: bool = False  # the scores are log-probabilities already

    @property
    def places(self) -> Tensor:
        """[batch]: the best piece's column of `scores`."""
        if self.chosen is None:
            self.chosen = best_places(self.scores)
        return self.chosen

    @property
    def pieces(self) -> Tensor:
        """[batch]: the best piece."""
        return self.output.to_ids(self.places)

    @cached_property
    def best(self) -> Tensor:
        """[batch, 2]: the two best log-probabilities."""
        first, normalizer, places = self._first, self._normalizer, self.places[:, None]
        second = self.scores.scatter_(1, places, -torch.inf).amax(1, keepdim=True)
        self.scores.scatter_(1, places, first)
        return torch.cat([first, second], dim=1) - normalizer

    @property
    def wants_to_end(self) -> Tensor:
        """[batch]: whether the end of the sentence would be the best piece, were it allowed."""
        return self.barred[:, -1] > self._first[:, 0]

    @property
    def log_probs(self) -> Tensor:
        """[batch, vocabulary]"""
        own, output = self.scores - self._normalizer, self.output
        if output.ids is None:
            return own
        return own.new_full((len(own), output.vocabulary), -torch.inf).index_copy_(1, output.ids, own)

    def log_probs_of(self, pieces: Tensor) -> Tensor:
        """[batch]: of one piece of the language for each row, be it barred or not."""
        places = self.output.to_places(pieces)[:, None]
        barred = self.barred.masked_fill(self.output.special != places, -torch.inf).amax(1, keepdim=True)
        return (self.scores.gather(1, places).maximum(barred) - self._normalizer)[:, 0]

    def top(self, count: int) -> tuple[Tensor, Tensor]:
        """The log-probabilities and ids of the best pieces, [batch, count]."""
        scores, places = self.scores.topk(min(count, self.scores.shape[1] - self.barred.shape[1]))
        return scores - self._normalizer, self.output.to_ids(places)

    def normalizer_given(self, top: Tensor) -> Tensor:
        """`top` is the best score. Barred pieces count, so a model that wants to stop early looks unsure."""
        allowed = (self.scores - top).exp_().sum(1, keepdim=True).log_() + top
        return allowed.logaddexp(self.barred.logsumexp(1, keepdim=True))

    def __getitem__(self, rows: slice) -> "Prediction":
        extras = {name: values[rows] for name, values in self.extras.items()}
        chosen = None if self.chosen is None else self.chosen[rows]
        return Prediction(
            self.states[rows], self.scores[rows], self.barred[rows], self.output, extras, chosen, self.normalized
        )

    @cached_property
    def _first(self) -> Tensor:
        return self.scores.gather(1, self.places[:, None])

    @cached_property
    def _normalizer(self) -> Tensor:
        return torch.zeros_like(self._first) if self.normalized else self.normalizer_given(self._first)
