"""What the engine asks of a backend, and the sentences and translations that it asks about."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from mmsimt.backends.prediction import OutputPieces, Prediction
from mmsimt.config.schema import MAX_PIECES
from mmsimt.models.layers import Memory
from mmsimt.models.model import Model
from mmsimt_common.errors import UserError

LEAST_GROWTH = 3


@dataclass(eq=False)
class Source:
    """As much of a sentence as has arrived. Several rows can share one."""

    regions: np.ndarray | None = None  # [regions, feature width]
    pieces: list[int] = field(default_factory=list)
    unit_ends: list[int] = field(default_factory=list)  # the pieces that are visible after each read
    final: bool = False
    end: int = field(kw_only=True)  # the piece that arrives with its last unit
    limits: tuple[int, int] = (MAX_PIECES, 2 * MAX_PIECES)  # the most pieces, of its own and of a translation
    growth: float = LEAST_GROWTH  # the most target pieces for each of its own

    def extend(self, units: list[list[int]], final: bool = False) -> None:
        if len(self.pieces) + sum(map(len, units)) > self.limits[0]:
            raise UserError(f"the sentence is longer than the limit of {self.limits[0]:,} subwords")
        for unit in units:
            self.pieces += unit
            self.unit_ends.append(len(self.pieces))
        if final and self.unit_ends:
            self.pieces.append(self.end)
            self.unit_ends[-1] += 1
        self.final = final


@dataclass(eq=False)
class Row:
    """What one translation has read and written. A backend looks at it, and never changes it."""

    source: Source
    pieces: list[int] = field(default_factory=list, kw_only=True)
    read: int = field(default=1, kw_only=True)  # past the units that have arrived while it waits for more
    written: int = field(default=0, kw_only=True)  # complete target units

    @property
    def visible(self) -> int:
        return self.source.unit_ends[self.read - 1]

    def visible_before(self, behind: int) -> int:
        """Without the last few units."""
        return self.source.unit_ends[self.read - behind - 1] if self.read > behind else 0

    @property
    def read_pieces(self) -> list[int]:
        return self.source.pieces[: self.visible]

    @property
    def has_read_all(self) -> bool:
        return self.source.final and self.read == len(self.source.unit_ends)


class Backend(ABC):
    """Given what these rows have read and written, what comes next? It owns whatever it remembers between calls.

    No answer may depend on source that a row has not read, nor on which rows are asked about together.
    """

    gives_probabilities = True  # or else only the best piece

    def __init__(self, model: Model) -> None:
        self.model = model
        self.device = model.network.device
        self._device_type = self.device.type
        self.output = OutputPieces(model.vocabularies.target, model.output.pieces, self.device)

    @abstractmethod
    def open(self, rows: Sequence[Row]) -> None:
        """These rows are new, and have written nothing."""

    @abstractmethod
    def extend(self, sources: Sequence[Source]) -> None:
        """These sources of open rows may have grown since the last call."""

    @abstractmethod
    def predict(self, rows: Sequence[Row], behind: int = 0, closed: bool = False) -> Prediction:
        """The next piece, from the source read so far, less `behind` units, or with the end after it if `closed`."""

    @abstractmethod
    def commit(self, rows: Sequence[Row], states: Tensor) -> None:
        """Each row has one more piece, which was written from the prediction that had this state."""

    @abstractmethod
    def reorder(self, rows: Sequence[Row], origins: Sequence[Row]) -> None:
        """All at once, each row takes over what was committed to its origin, which has the same source."""

    @abstractmethod
    def close(self, rows: Sequence[Row]) -> None:
        """Forgets these open rows, and a source with the last of its rows."""

    def review(self, rows: Sequence[Row], prediction: Prediction, writes: list[bool]) -> dict[int, int]:
        """Some rows are about to write their best piece. Gives, by place, any piece to write in its stead."""
        return {}

    def attention(self, rows: Sequence[Row], prediction: Prediction) -> Tensor:
        """[batch, layers, source pieces]: where this prediction for these rows looked, as the mean of the heads.

        It leaves out the end of the source, and any prompt.
        """
        if "attention" not in prediction.extras:
            raise UserError("This model does not say where it attends")
        return prediction.extras["attention"]

    def writing(self, rows: Sequence[Row], prediction: Prediction) -> Tensor:
        """[batch]: the action head's logit for this prediction for these rows."""
        lag = self.tensor([row.read - row.written for row in rows])
        return self.model.network.heads["action"](prediction.states, prediction.best, lag)

    def tensor(self, integers: Sequence[object]) -> Tensor:
        """Nested lists of integers, on the device."""
        values = torch.from_numpy(np.array(integers, dtype=np.int64))
        if self._device_type == "cuda":  # so that the host does not wait for the work before it
            return values.pin_memory().to(self.device, non_blocking=True)
        return values if self._device_type == "cpu" else values.to(self.device)

    def pad(self, rows: Sequence[list[int]]) -> list[list[int]]:
        longest, pad = max(map(len, rows)), self.model.vocabularies.source.pad
        return [row + [pad] * (longest - len(row)) for row in rows]

    def padded(self, rows: Sequence[list[int]]) -> Tensor:
        return self.tensor(self.pad(rows))

    def see(self, sources: Sequence[Source]) -> Memory:
        """What the fusion makes of their pictures. The model must have a detector."""
        assert self.model.card.detector is not None
        counts = [0 if source.regions is None else len(source.regions) for source in sources]
        regions = np.zeros((len(sources), max(1, *counts), self.model.card.detector.width), np.float16)
        for place, source in enumerate(sources):
            if source.regions is not None:
                regions[place, : counts[place]] = source.regions
        return self.model.network.see(torch.from_numpy(regions).to(self.device), self.tensor(counts))
