"""What a policy is, and what it sees."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar

from torch import Tensor

from mmsimt.backends import Backend, Prediction, Row
from mmsimt.config.options import Options
from mmsimt.models.heads import Head


class Step:
    """Streams that are about to read or write. A unit is a word, or a piece where the model says so.

    It computes only what the policy asks for.
    """

    def __init__(
        self,
        backend: Backend,
        rows: Sequence[Row],
        prediction: Prediction,
        notes: list[dict[str, Any]],
        finish: Callable[[list[int]], list[list[int]]],
    ) -> None:
        self.prediction = prediction  # what a write would write; a policy may put another in its place
        self.notes = notes  # per stream, for the policy to keep its own state in
        self.finish = finish  # for these places, the translation if the sentence ended here
        self.network, self.vocabularies = backend.model.network, backend.model.vocabularies
        self._backend, self._rows, self._first = backend, rows, prediction

    @cached_property
    def read(self) -> Tensor:
        """[batch]: source units read."""
        return self._backend.tensor([row.read for row in self._rows])

    @cached_property
    def written(self) -> Tensor:
        """[batch]: complete target units written."""
        return self._backend.tensor([row.written for row in self._rows])

    @cached_property
    def position(self) -> Tensor:
        """[batch]: target pieces written."""
        return self._backend.tensor([len(row.pieces) for row in self._rows])

    @property
    def length_ratio(self) -> float:
        """Source units per target piece in the training text."""
        return self._backend.model.direction.length_ratio

    def predict_earlier(self, units: int) -> Prediction:
        """Without the last few units."""
        return self._backend.predict(self._rows, units)

    def predict_closed(self) -> Prediction:
        """As if the sentence ended with what has been read."""
        return self._backend.predict(self._rows, closed=True)

    def source_pieces(self) -> list[list[int]]:
        """What has been read."""
        return [row.read_pieces for row in self._rows]

    def pieces_read(self, behind: int) -> Tensor:
        """[batch]: how many source pieces have been read, without the last few units."""
        return self._backend.tensor([row.visible_before(behind) for row in self._rows])

    def attention(self) -> Tensor:
        """[batch, layers, source pieces]: where the model looked."""
        return self._backend.attention(self._rows, self._first)

    def write_logits(self) -> Tensor:
        """[batch]: the action head's, for `prediction`."""
        if "writing" in self.prediction.extras:  # where a picture has had its say in it
            return self.prediction.extras["writing"]
        return self._backend.writing(self._rows, self.prediction)


class Policy(Options):
    """Answers read or write. Its fields are the keys of its spec."""

    needs_head: ClassVar[str | type[Head] | None] = None
    needs_architecture: ClassVar[str | None] = None
    closes_prefix: ClassVar[bool] = False  # its predictions are made as if the sentence ended with what has been read

    def min_read(self, written: int) -> int:
        """The source units to read before `write` is asked. These reads cost no model step."""
        return 1

    @property
    def uncounted(self) -> int:
        """Units that it has read but leaves out of its delays, to compare with tools that do not charge them."""
        return 0

    def write(self, step: Step) -> Tensor:
        """[batch] booleans. Once the whole source is read, the engine writes whatever the answer."""
        return step.read >= 0
