"""Computes each of HMT's states when it is first needed, and keeps its keys and values for the later ones."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from mmsimt.backends import Prediction, Row
from mmsimt.backends.replaying import ReplayingBackend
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


class HmtBackend(ReplayingBackend):
    """It asks the state that has seen the most of what was read. The chance of writing there follows the state."""

    network: "HmtNetwork"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._ends_unit = model.unit_ending_pieces()
        self._cached: dict[Row, _Cached] = {}

    def predict(self, rows: Sequence[Row], behind: int = 0, closed: bool = False) -> Prediction:
        if behind or closed:
            raise UserError("HMT can be asked only about the source that it has read. Use the policy hmt.")
        return super().predict(rows)

    def open(self, rows: Sequence[Row]) -> None:
        super().open(rows)
        self._cached |= dict.fromkeys(rows, _Cached())
        self._tower.reserve(self._row_places.count, 1)

    def reorder(self, rows: Sequence[Row], origins: Sequence[Row]) -> None:
        super().reorder(rows, origins)
        cached = [self._cached[origin] for origin in origins]
        old, new = self.tensor([[self._rows[row] for row in each] for each in (origins, rows)])
        self._tower.copy(old, new, max(each.states for each in cached))
        self._cached |= zip(rows, cached, strict=True)

    def close(self, rows: Sequence[Row]) -> None:
        super().close(rows)
        for row in rows:
            del self._cached[row]

    def _states(self, rows: Sequence[Row], memory: Memory, image: Memory, places: Tensor, visible: Tensor) -> Tensor:
        count = self.network.options.states
        read, length = self.tensor([[row.read for row in rows], [len(row.pieces) for row in rows]])[..., None]
        moments, seen = self._views(rows, read)
        spare = read - moments.gather(1, length * count)
        asked = length * count + spare.clamp(0, count - 1)
        positions = self._to_compute(rows, moments, seen, asked)
        self._tower.reserve(self._row_places.count, moments.shape[1])
        window = Window(self._tower, places, positions, moments.shape[1])
        previous = self.padded([[self._start, *row.pieces] for row in rows])
        states, logits = self.network.states(memory, image, previous, moments, seen, window)
        chance = logits[:, :1].sigmoid().masked_fill(spare >= count - 1, 1).masked_fill(spare < 0, -1)
        return torch.cat([states[:, 0], chance.to(states.dtype)], dim=1)

    def _views(self, rows: Sequence[Row], read: Tensor) -> tuple[Tensor, Tensor]:
        """Each state's moment, and the source pieces that it sees. A last state sees all that was read by its turn."""
        written = [[0, *itertools.accumulate(self._ends_unit[piece] for piece in row.pieces)] for row in rows]
        moments, count = self.network.moments(self.padded(written)), self.network.options.states
        seen = self.padded([row.source.unit_ends[: row.read] for row in rows]).gather(1, moments.minimum(read) - 1)
        seen[:, count - 1 :: count].clamp_(min=self.padded([[*self._paths[row], row.visible] for row in rows]))
        return moments, seen

    def _to_compute(self, rows: Sequence[Row], moments: Tensor, seen: Tensor, asked: Tensor) -> Tensor:
        """The asked state, then those that it attends to and the cache lacks, then any others to fill the row."""
        every = torch.arange(moments.shape[1], device=self.device).expand_as(moments)
        now = torch.cat([asked + 1, moments.gather(1, asked), self.tensor([[row.visible] for row in rows])], dim=1)
        before = self.tensor([self._cached[row] for row in rows])
        self._cached |= zip(rows, map(_Cached._make, now.tolist()), strict=True)
        measures = torch.stack([every + 1, moments, seen], dim=2)
        needed, cached = ((measures <= bounds[:, None]).all(2) for bounds in (now, before))
        urgency = (needed & ~cached) + 2 * (every == asked)
        return urgency.topk(int((urgency > 0).sum(1).max())).indices
