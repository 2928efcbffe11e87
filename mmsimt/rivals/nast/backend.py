"""Decodes all the slots of the source read so far in one pass, and hands the engine their pieces one by one."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor

from mmsimt.backends import Backend, Prediction, Row, Source
from mmsimt.backends.prediction import best_places
from mmsimt.models.layers import project
from mmsimt.models.model import Model
from mmsimt_common.errors import UserError

if TYPE_CHECKING:
    from mmsimt.rivals.nast.network import NastNetwork


class NastBackend(Backend):
    """Where the slots have nothing more to give, it predicts the end, on which the engine reads or stops."""

    gives_probabilities = False

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.network = cast("NastNetwork", model.network)
        self._weight = self.output.select(self.network.output_weight.detach())
        self._blank, *self._barred = self.output.special.tolist()
        self._known: dict[Row, tuple[int, list[int]]] = {}  # the source pieces that it had read, and their output

    def open(self, rows: Sequence[Row]) -> None:
        self._known |= {row: (0, []) for row in rows}

    def extend(self, sources: Sequence[Source]) -> None:
        """A prefix is encoded when it is read."""

    def predict(self, rows: Sequence[Row], behind: int = 0, closed: bool = False) -> Prediction:
        if behind or closed:
            raise UserError("NAST can be asked only about the source that it has read. Use the policy nast.")
        if stale := [row for row in rows if self._known[row][0] != row.visible]:
            self._decode(stale)
        end, outputs = self._barred[-1], [self._known[row][1][len(row.pieces) :] for row in rows]
        chosen = self.tensor([own[0] if own else end for own in outputs])
        scores = self._weight.new_zeros(()).expand(len(rows), len(self._weight))
        barred = scores[:, : len(self.output.special)]
        return Prediction(scores[:, :1], scores, barred, self.output, chosen=chosen, normalized=True)

    def commit(self, rows: Sequence[Row], states: Tensor) -> None:
        """No slot depends on what was written."""

    def reorder(self, rows: Sequence[Row], origins: Sequence[Row]) -> None:
        raise UserError("NAST has no beam search")

    def close(self, rows: Sequence[Row]) -> None:
        for row in rows:
            del self._known[row]

    def _decode(self, rows: list[Row]) -> None:
        network, sources = self.network, [row.source for row in rows]
        image = self.see(sources) if self.model.card.detector else {}
        memory = network.encode(self.padded([row.read_pieces for row in rows]), image)
        states = network.slot_states(memory, image, self.tensor([row.visible for row in rows]))
        logits = project(states.flatten(0, 1), self._weight)
        logits[:, self._barred] = -torch.inf
        for row, best in zip(rows, best_places(logits).view(len(rows), -1).tolist(), strict=True):
            chunks = row.visible if row.has_read_all else max(0, row.visible - network.options.lookahead)
            merged = (place for place, _ in itertools.groupby(best[: chunks * network.options.slots]))
            self._known[row] = row.visible, [place for place in merged if place != self._blank]
