"""Runs a network that has only `encode` and `path_states`, by going over the whole target again at each step."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmsimt.backends.base import Backend, Row
from mmsimt.backends.native import NativeBackend
from mmsimt.backends.prediction import Prediction
from mmsimt.models.layers import Memory
from mmsimt.models.model import Model


class ReplayingBackend(NativeBackend):
    """The source's side is still computed only once."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._paths: dict[Row, list[int]] = {}  # the source pieces that each piece was written from

    def attention(self, rows: Sequence[Row], prediction: Prediction) -> Tensor:
        return Backend.attention(self, rows, prediction)

    def reorder(self, rows: Sequence[Row], origins: Sequence[Row]) -> None:
        self._paths |= {row: self._paths[origin] for row, origin in zip(rows, origins, strict=True)}

    def close(self, rows: Sequence[Row]) -> None:
        super().close(rows)
        for row in rows:
            del self._paths[row]

    def _feed(self, rows: Sequence[Row], states: Tensor | None) -> None:
        self._paths |= {row: [] if states is None else [*self._paths[row], row.visible] for row in rows}

    def _states(self, rows: Sequence[Row], memory: Memory, image: Memory, places: Tensor, visible: Tensor) -> Tensor:
        previous = self.padded([[self._start, *row.pieces] for row in rows])
        paths = self.tensor([self._paths[row] + [0] * (previous.shape[1] - len(row.pieces)) for row in rows])
        seen = torch.where(paths > 0, paths.minimum(visible[:, None]), visible[:, None])
        states = self.network.path_states(memory, image, previous, seen)
        return states[torch.arange(len(rows), device=self.device), self.tensor([len(row.pieces) for row in rows])]
