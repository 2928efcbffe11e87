"""`model.json`, which says what a model is."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from mmsimt.config.folders import CARD, read_versioned
from mmsimt.config.schema import Head, ModelConfig, Positive, Section, Unit, validate
from mmsimt_features.errors import UserError
from mmsimt_features.record import DetectorRecord

FORMAT = 2


class Direction(Section):
    """One language pair of a model."""

    source: str
    target: str
    policy: str  # the default
    length_ratio: Positive  # source units per target piece in the training text

    @property
    def pair(self) -> str:
        return f"{self.source}-{self.target}"


class Card(Section):
    format: int = FORMAT  # that it was read from
    pairs: Annotated[tuple[Direction, ...], Field(min_length=1)]
    tokenized: bool
    unit: Unit
    model: ModelConfig
    heads: tuple[Head, ...] = ()
    stand_ins: bool = False  # it has learned to copy the stand-ins for numbers and names
    detector: DetectorRecord | None = None

    def direction(self, pair: str | None) -> Direction:
        if pair is None and len(self.pairs) == 1:
            return self.pairs[0]
        for direction in self.pairs:
            if direction.pair == pair:
                return direction
        pairs = ", ".join(direction.pair for direction in self.pairs)
        if pair is None:
            raise UserError(f"This model has several pairs: {pairs}. Choose one with --pair, or in Python with pair=.")
        raise UserError(f"This model does not translate {pair}. Its pairs: {pairs}")

    def to_json(self, heads: tuple[str, ...]) -> str:
        return self.model_copy(update={"format": FORMAT, "heads": heads}).model_dump_json(indent=2) + "\n"


def read_card(folder: Path) -> Card:
    stored = read_versioned(folder / CARD, FORMAT)
    if stored["format"] == 1:  # it had one pair, whose keys stood among the others
        pair = {key: stored.pop(key) for key in Direction.model_fields if key in stored}
        stored["pairs"] = [pair]
    return validate(Card, stored, str(folder / CARD))
