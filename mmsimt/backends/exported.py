"""Runs our Transformer's exported steps on a CPU, where torch's calls, one for each operation, would cost the most."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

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
UNSEEN = 1 << 30  # as the position of a key, later than any piece

Arrays = dict[str, np.ndarray]


class _SharedCache(Cache):
    """A graph reads it in place, and torch can too.

    One row, as of a stream, gets slices of tables: after a graph has run, each call of numpy starts from a cold cache.
    """

    def __init__(self, widths: dict[str, int]) -> None:
        super().__init__()
        self._tensors = {name.removeprefix("cached/"): torch.zeros(0, 0, width) for name, width in widths.items()}
        self.arrays: Arrays = {}  # with rows and positions flattened into cells

    def _grow(self, rows: int, positions: int) -> None:
        """Positions come first, since numpy's zeros take memory only where they are written to."""
        rows, positions = self._rows + rows, max(self._positions + positions, FIRST_POSITIONS)
        for name, old in self._tensors.items():
            new = np.zeros((positions, rows, old.shape[2]), np.float32)
            new[: self._positions, : self._rows] = old.transpose(0, 1).numpy()
            self._tensors[name] = torch.from_numpy(new).transpose(0, 1)
            self.arrays[f"cached/{name}"] = new.reshape(-1, new.shape[2])
        self._rows, self._positions = rows, positions
        self._counting = np.arange(positions, dtype=np.int64)[None]
        self._cells = self._counting * rows + np.arange(rows)[:, None]

    def cells(self, places: list[int], length: int) -> np.ndarray:
        """[batch, length]"""
        return self._cells[_index(places), :length]

    def window(self, places: list[int], starts: list[int], count: int) -> tuple[Arrays, Any]:
        """A graph's inputs for `count` new pieces in each row, and the index of `arrays` to which those belong."""
        longest = max(starts)
        if len(places) == 1:
            keys = self._counting[:, : longest + count]
            positions = keys[:, longest:]
            new: Any = None, slice(longest * self._rows + places[0], (longest + count) * self._rows, self._rows)
        else:
            rows, first = np.array([places, starts], np.int64)[..., None]
            earlier, positions = self._counting[:, :longest], first + self._counting[:, :count]
            keys = np.concatenate([np.where(earlier < first, earlier, UNSEEN), positions], axis=1)
            new = self._cells[rows, positions]
        return {"positions": positions, "keys": keys, "cells": self.cells(places, longest), **self.arrays}, new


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
        self._converted: tuple[Memory, Arrays] = {}, {}

    def writing(self, rows: Sequence[Row], prediction: Prediction) -> Tensor:
        inputs = {name: getattr(prediction, name).numpy() for name in ("states", "scores", "barred", "places")}
        inputs["lag"] = np.array([row.read - row.written for row in rows], np.int64)
        return torch.from_numpy(self._graphs["writing"](inputs)[0])

    def _encode(
        self, places: list[int], starts: list[int], pieces: list[list[int]], image: Memory, whole: bool
    ) -> None:
        inputs, new = self._encoder.window(places, starts, len(pieces[0]))  # the memory has the same shape
        outputs = self._graphs["encode"]({"pieces": np.array(pieces, np.int64), **inputs, **self._arrays(image)})
        layers = len(self._encoder.arrays)
        _store(self._memory, new, outputs[layers:])
        if not whole:
            _store(self._encoder, new, outputs[:layers])

    def _query(self, places: list[int], lengths: list[int], pieces: list[int], states: Tensor | None) -> None:
        inputs, new = self._tower.window(places, lengths, 1)
        query, *layers = self._graphs["query"]({"pieces": _column(pieces), **inputs})
        _store(self._tower, new, layers)
        self._queries.arrays["cached/query"][_index(places), None] = query

    def _join(
        self, rows: Sequence[Row], sources: list[int], places: list[int], counts: list[int], image: Memory
    ) -> tuple[Tensor, Tensor]:
        query = self._queries.arrays["cached/query"][_index(places), None]
        inputs = {"cells": self._memory.cells(sources, max(counts)), "query": query, "visible": _column(counts)}
        graph = self._graphs["join-pictured" if image and self._fusion.added_later else "join"]
        states, logits = graph({**inputs, **self._memory.arrays, **self._arrays(image)})
        return torch.from_numpy(states), torch.from_numpy(logits)

    def _arrays(self, image: Memory) -> Arrays:
        if image is not self._converted[0]:
            self._converted = image, {f"image/{name}": values.numpy() for name, values in image.items()}
        return self._converted[1]


def _index(places: list[int]) -> slice | list[int]:
    return slice(places[0], places[0] + 1) if len(places) == 1 else places


def _column(integers: list[int]) -> np.ndarray:
    return np.array(integers, np.int64)[:, None]


def _store(cache: _SharedCache, new: Any, outputs: list[np.ndarray]) -> None:
    """A graph's outputs are in the order of the caches."""
    for array, values in zip(cache.arrays.values(), outputs, strict=True):
        array[new] = values
