"""What incremental decoding remembers between steps."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional as F


class Cache:
    """Named [rows, positions, width] tensors that grow by doubling, so that a step allocates nothing."""

    def __init__(self) -> None:
        self._tensors: dict[str, Tensor] = {}
        self._rows = self._positions = 0

    def reserve(self, rows: int, positions: int) -> None:
        more_rows = max(rows - self._rows, self._rows) if rows > self._rows else 0
        more_positions = max(positions - self._positions, self._positions) if positions > self._positions else 0
        if more_rows or more_positions:
            for name, tensor in self._tensors.items():
                self._tensors[name] = F.pad(tensor, (0, 0, 0, more_positions, 0, more_rows))
            self._rows += more_rows
            self._positions += more_positions

    def write(self, name: str, rows: Tensor, positions: Tensor, values: Tensor) -> None:
        """`rows` is [batch], `positions` [batch, new], and `values` [batch, new, width]."""
        if name not in self._tensors:
            self._tensors[name] = values.new_zeros(self._rows, self._positions, values.shape[-1])
        self._tensors[name][rows[:, None], positions] = values

    def read(self, name: str, rows: Tensor, length: int) -> Tensor:
        return self._tensors[name][:, :length].index_select(0, rows)

    def read_all(self, rows: Tensor, length: int | None = None) -> dict[str, Tensor]:
        return {name: self.read(name, rows, length or self._positions) for name in self._tensors}

    def clear(self, rows: Tensor) -> None:
        for tensor in self._tensors.values():
            tensor[rows] = 0

    def at(self, name: str, rows: Tensor, positions: Tensor) -> Tensor:
        return self._tensors[name][rows, positions]

    def copy(self, origins: Tensor, rows: Tensor, length: int) -> None:
        for name, tensor in self._tensors.items():
            tensor[rows, :length] = self.read(name, origins, length)

    def __contains__(self, name: str) -> bool:
        return name in self._tensors


@dataclass
class Window:
    """Where new pieces lie in a cache. A model that is given none sees whole sentences."""

    cache: Cache
    rows: Tensor  # [batch]
    positions: Tensor  # [batch, new]
    length: int  # one past the largest position

    def write(self, name: str, values: Tensor) -> None:
        self.cache.write(name, self.rows, self.positions, values)

    def extend(self, name: str, values: Tensor) -> Tensor:
        """Stores the new values and returns them with the earlier ones."""
        self.write(name, values)
        return self.cache.read(name, self.rows, self.length)
