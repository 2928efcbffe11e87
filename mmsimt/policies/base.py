"""What a policy is, and what it sees."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from mmsimt.backends import Prediction
from mmsimt.config.options import Options
from mmsimt.data.tokenizer import Vocabularies
from mmsimt.models.heads import Head
from mmsimt.models.network import Network


@dataclass
class Step:
    """Streams that are about to read or write. A unit is a word, or a piece where the model says so."""

    prediction: Prediction  # what a write would write; a policy may put another in its place
    read: Tensor  # [batch]: source units read
    written: Tensor  # [batch]: complete target units written
    position: Tensor  # [batch]: target pieces written
    notes: list[dict[str, Any]]  # per stream, for the policy to keep its own state in
    network: Network
    vocabularies: Vocabularies
    length_ratio: float  # source units per target piece in the training text
    predict_earlier: Callable[[int], Prediction]  # the prediction without the last few units
    predict_closed: Callable[[], Prediction]  # the prediction if the sentence ended with what has been read
    source_pieces: Callable[[], list[list[int]]]  # what has been read
    pieces_read: Callable[[int], Tensor]  # [batch]: how many source pieces that is, without the last few units
    attention: Callable[[], Tensor]  # [batch, layers, source pieces]: where the prediction looked
    finish: Callable[[list[int]], list[list[int]]]  # for these places, the translation if the sentence ended here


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
