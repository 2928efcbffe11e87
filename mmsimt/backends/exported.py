"""Runs our Transformer's exported steps on a CPU, where torch's calls, one for each operation, would cost the most."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from mmsimt.backends.base import Row
from mmsimt.backends.native import NativeBackend
from mmsimt.backends.prediction import Prediction
from mmsimt.models.cache import Cache
from mmsimt.models.layers import Memory
from mmsimt.models.model import Model

if TYPE_CHECKING:
    from mmsimt.backends.graphs import Graph

FIRST_POSITIONS = 64


class _SharedCache(Cache):
    """A graph reads it in place, and torch can too."""

    def __init__(self, widths: dict[str, int]) -> None:
        super().__init__()
        self._tensors = {name.removeprefix("cached/"): torch.zeros(0, 0, width) for name, width in widths.items()}
        self.arrays: dict[str, np.ndarray] = {}  # with rows and positions flattened

    def _grow(self, rows: int, positions: int) -> None:
        """Positions come first, since numpy's zeros take memory only where they are written to."""
        rows, positions = self._rows + rows, max(self._positions + positions, FIRST_POSITIONS)
        for name, old in self._tensors.items():
            new = np.zeros((positions, rows, old.shape[2]), np.float32)
            new[: self._positions, : self._rows] = old.transpose(0, 1).numpy()
            self._tensors[name] = torch.from_numpy(new).transpose(0, 1)
            self.arrays[f"cached/{name}"] = new.reshape(-1, new.shape[2])
        self._rows, self._positions = rows, positions

    def cells(self, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """`rows` is [batch, 1]."""
        return positions * self._rows + rows


class ExportedBackend(NativeBackend):
    """It has no graph for attention or for a closed prefix, so torch still computes those, from the same caches."""

    _encoder: _SharedCache
    _memory: _SharedCache
    _tower: _SharedCache
    _queries: _SharedCache

    def __init__(self, model: Model, graphs: dict[str, "Graph"]) -> None:
        super().__init__(model)
        self._graphs = graphs
        self._encoder, self._tower = _SharedCache(graphs["encode"].caches), _SharedCache(graphs["query"].caches)
        self._memory = _SharedCache(graphs["join"].caches)
        self._queries = _SharedCache({"query": model.network.config.width})

    def writing(self, rows: Sequence[Row], prediction: Prediction) -> Tensor:
        inputs = {name: getattr(prediction, name).numpy() for name in ("states", "scores", "barred", "places")}
        inputs["lag"] = np.array([row.read - row.written for row in rows], np.int64)
        return torch.from_numpy(self._graphs["writing"](inputs)[0])

    def _encode(
        self, places: list[int], starts: list[int], pieces: list[list[int]], image: Memory, whole: bool
    ) -> None:
        graph, ids = self._graphs["encode"], np.array(pieces, np.int64)
        rows, first = np.array([places, starts], np.int64)[..., None]
        positions = first + np.arange(ids.shape[1])
        inputs = {"pieces": ids, "positions": positions, "cells": self._encoder.cells(rows, np.arange(max(1, *starts)))}
        cells = self._memory.cells(rows, positions)  # the two caches have one shape
        for name, values in zip(graph.outputs, graph(inputs | self._encoder.arrays | _arrays(image)), strict=True):
            kind, _, own = name.partition("/")
            if kind == "memory" or not whole:
                (self._memory if kind == "memory" else self._encoder).arrays[f"cached/{own}"][cells] = values

    def _query(self, places: list[int], lengths: list[int], pieces: list[int], states: Tensor | None) -> None:
        rows, positions, ids = np.array([places, lengths, pieces], np.int64)[..., None]
        inputs = {"pieces": ids, "positions": positions, "cells": self._tower.cells(rows, np.arange(max(1, *lengths)))}
        query, *layers = self._graphs["query"](inputs | self._tower.arrays)
        cells = self._tower.cells(rows, positions)
        for cache, values in zip(self._tower.arrays.values(), layers, strict=True):
            cache[cells] = values
        self._queries.arrays["cached/query"][rows] = query

    def _join(
        self, rows: Sequence[Row], sources: list[int], places: list[int], counts: list[int], image: Memory
    ) -> tuple[Tensor, Tensor]:
        own, queries, visible = np.array([sources, places, counts], np.int64)[..., None]
        cells, query = self._memory.cells(own, np.arange(max(counts))), self._queries.arrays["cached/query"][queries]
        inputs = {"cells": cells, "query": query, "visible": visible} | self._memory.arrays
        graph = self._graphs["join-pictured" if image and self._fusion.added_later else "join"]
        states, logits = graph(inputs | _arrays(image))
        return torch.from_numpy(states), torch.from_numpy(logits)


def _arrays(image: Memory) -> dict[str, np.ndarray]:
    return {f"image/{name}": values.numpy() for name, values in image.items()}
