"""Computes each of HMT's states when it is first needed, and keeps its keys and values for the later ones."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from mmsimt.backends import Backend, NativeBackend, Prediction, Row
from mmsimt.models.cache import Window
from mmsimt.models.layers import Memory
from mmsimt.models.model import Model
from mmsimt_common.errors import UserError

if TYPE_CHECKING:
    from mmsimt.rivals.hmt.network import HmtNetwork


class _Cached(NamedTuple):
    """The cache has a row's states that are within all three bounds."""

    states: int = 0
    moment: int = 0
    visible: int = 0


class HmtBackend(NativeBackend):
    """It asks the state that has seen the most of what was read. The chance of writing there follows the state."""

    network: "HmtNetwork"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        target = model.vocabularies.target
        self._ends_unit = target.ends_word.tolist() if model.card.unit == "word" else [True] * len(target)
        self._cached: dict[Row, _Cached] = {}

    def predict(self, rows: Sequence[Row], behind: int = 0, closed: bool = False) -> Prediction:
        if behind or closed:
            raise UserError("HMT can be asked only about the source that it has read. Use the policy hmt.")
        return super().predict(rows)

    def attention(self, rows: Sequence[Row], prediction: Prediction) -> Tensor:
        return Backend.attention(self, rows, prediction)

    def reorder(self, rows: Sequence[Row], origins: Sequence[Row]) -> None:
        cached = [self._cached[origin] for origin in origins]
        old, new = self.tensor([[self._rows[row] for row in each] for each in (origins, rows)])
        self._tower.copy(old, new, max(each.states for each in cached))
        self._cached |= zip(rows, cached, strict=True)

    def close(self, rows: Sequence[Row]) -> None:
        super().close(rows)
        for row in rows:
            del self._cached[row]

    def _feed(self, rows: Sequence[Row], states: Tensor | None) -> None:
        if states is None:
            self._cached |= dict.fromkeys(rows, _Cached())
            self._tower.reserve(self._row_places.count, 1)

    def _states(self, rows: Sequence[Row], memory: Memory, image: Memory, places: Tensor, visible: Tensor) -> Tensor:
        network, count = self.network, self.network.options.states
        previous = self.padded([[self._start, *row.pieces] for row in rows])
        written = [[0, *itertools.accumulate(self._ends_unit[piece] for piece in row.pieces)] for row in rows]
        moments = network.moments(self.padded(written))
        read, length = self.tensor([[row.read for row in rows], [len(row.pieces) for row in rows]])[..., None]
        unit_ends = self.padded([row.source.unit_ends[: row.read] for row in rows])
        seen = unit_ends.gather(1, moments.minimum(read) - 1)

        spare = read - moments.gather(1, length * count)
        asked = length * count + spare.clamp(0, count - 1)
        now = torch.cat([asked + 1, moments.gather(1, asked), visible[:, None]], dim=1)
        every = torch.arange(moments.shape[1], device=self.device)
        bounded = torch.stack([every.expand_as(moments) + 1, moments, seen], dim=2)
        needed, cached = (
            (bounded <= each[:, None]).all(2) for each in (now, self.tensor([self._cached[row] for row in rows]))
        )
        self._cached |= zip(rows, map(_Cached._make, now.tolist()), strict=True)

        # The asked state comes first. A row with few new ones also computes some others, to no effect.
        urgency = (needed & ~cached) + 2 * (every == asked)
        positions = urgency.topk(int((urgency > 0).sum(1).max())).indices
        self._tower.reserve(self._row_places.count, len(every))
        states, logits = network.states(
            memory, image, previous, moments, seen, Window(self._tower, places, positions, len(every))
        )
        chance = logits[:, :1].sigmoid().masked_fill(spare >= count - 1, 1).masked_fill(spare < 0, -1)
        return torch.cat([states[:, 0], chance.to(states.dtype)], dim=1)
