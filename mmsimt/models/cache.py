"""What incremental decoding remembers between steps."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F


class Cache:
    """Named [rows, positions, width] tensors that grow by doubling, so that a step allocates nothing."""

    def __init__(self) -> None:
        self._tensors: dict[str, Tensor] = {}
        self._rows = self._positions = 0

    def reserve(self, rows: int, positions: int) -> None:
        if rows > self._rows or positions > self._positions:
            more_rows = max(rows - self._rows, self._rows) if rows > self._rows else 0
            more_positions = max(positions - self._positions, self._positions) if positions > self._positions else 0
            self._grow(more_rows, more_positions)

    def _grow(self, rows: int, positions: int) -> None:
        for name, tensor in self._tensors.items():
            self._tensors[name] = F.pad(tensor, (0, 0, 0, positions, 0, rows))
        self._rows += rows
        self._positions += positions

    def write(self, name: str, rows: Tensor, positions: Tensor, values: Tensor) -> None:
        """`rows` is [batch], `positions` [batch, new], and `values` [batch, new, width]."""
        if name not in self._tensors:
            self._tensors[name] = values.new_zeros(self._rows, self._positions, values.shape[-1])
        self._tensors[name][rows[:, None], positions] = values

    def write_all(self, rows: Tensor, positions: Tensor, named: dict[str, Tensor]) -> None:
        for name, values in named.items():
            self.write(name, rows, positions, values)

    def read(self, name: str, rows: Tensor, length: int) -> Tensor:
        return self._tensors[name][:, :length].index_select(0, rows)

    def read_all(self, rows: Tensor, length: int) -> dict[str, Tensor]:
        return {name: self.read(name, rows, length) for name in self._tensors}

    def at(self, name: str, rows: Tensor, positions: Tensor) -> Tensor:
        return self._tensors[name][rows, positions]

    def copy(self, origins: Tensor, rows: Tensor, length: int) -> None:
        for name, tensor in self._tensors.items():
            tensor[rows, :length] = self.read(name, origins, length)

    def __contains__(self, name: str) -> bool:
        return name in self._tensors


class PictureCache:
    """What a fusion has made of each row's picture: named [rows, items, width] tensors, padded with zeros."""

    def __init__(self) -> None:
        self._tensors: dict[str, Tensor] = {}

    def replace(self, rows: Tensor, count: int, named: dict[str, Tensor]) -> None:
        """`count` rows are in use. What `named` lacks becomes zero in these."""
        for name, values in named.items():
            self._tensors.setdefault(name, values.new_zeros(0, 0, values.shape[2]))
        for name, held in self._tensors.items():
            items = named[name].shape[1] if name in named else 0
            more_rows = max(count - len(held), len(held)) if count > len(held) else 0
            if more_rows or items > held.shape[1]:
                held = self._tensors[name] = F.pad(held, (0, 0, 0, max(0, items - held.shape[1]), 0, more_rows))
            held[rows] = 0
            if items:
                held[rows, :items] = named[name]

    def read(self, rows: Tensor) -> dict[str, Tensor]:
        return {name: held.index_select(0, rows) for name, held in self._tensors.items()}


class Places:
    """Hands out rows of a cache, and takes them back for reuse."""

    def __init__(self) -> None:
        self.count = 0
        self._free: list[int] = []

    def take(self) -> int:
        if self._free:
            return self._free.pop()
        self.count += 1
        return self.count - 1

    def give_back(self, place: int) -> None:
        self._free.append(place)


@dataclass
class Window:
    """Where new pieces lie in a cache. A model that is given none sees whole sentences."""

    cache: Cache
    rows: Tensor  # [batch]
    positions: Tensor  # [batch, new]
    length: int  # one past the largest position

    @cached_property
    def mask(self) -> Tensor:
        """[batch, new, all that `extend` gives]: what each new piece may attend to."""
        return torch.arange(self.length, device=self.positions.device) <= self.positions[..., None]

    def write(self, name: str, values: Tensor) -> None:
        self.cache.write(name, self.rows, self.positions, values)

    def extend(self, name: str, values: Tensor) -> Tensor:
        """Stores the new values and returns them with the earlier ones."""
        self.write(name, values)
        return self.cache.read(name, self.rows, self.length)
