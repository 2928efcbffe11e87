"""`model.json`, which says what a model is."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from mmsimt.config.folders import CARD, HUB, read_versioned
from mmsimt.config.options import Options, validate
from mmsimt.config.parts import ARCHITECTURES, FUSIONS, HEADS
from mmsimt.config.schema import PRETRAINED, ModelConfig, OwnOptions, Positive, Unit, parse_pair
from mmsimt_common.errors import UserError
from mmsimt_features.record import DetectorRecord

FORMAT = 2
PRETRAINED_POLICY = "wait-k:k=5"
PRETRAINED_RATIO = 0.4  # source words for each target piece, where the end of a word is a piece too


class Direction(Options):
    """One language pair of a model."""

    source: str
    target: str
    policy: str  # the default
    length_ratio: Positive  # source units per target piece in the training text

    @property
    def pair(self) -> str:
        return f"{self.source}-{self.target}"


class Pretrained(Options):
    """A translator that is not stored with the model."""

    name: str  # on the hub, or a folder
    revision: str | None = None  # its commit, or a digest of the folder's weights


class Card(Options):
    format: int = FORMAT  # that it was read from
    pairs: Annotated[tuple[Direction, ...], Field(min_length=1)]
    tokenized: bool
    unit: Unit
    model: ModelConfig
    heads: tuple[str, ...] = ()
    head_options: dict[str, OwnOptions] = {}
    stand_ins: bool = False  # it has learned to copy the stand-ins for numbers and names
    detector: DetectorRecord | None = None
    pretrained: Pretrained | None = None

    @model_validator(mode="after")
    def _pretrained_has_one_pair(self) -> Self:
        if (self.model.architecture == PRETRAINED) != bool(self.pretrained) or (self.pretrained and self.pairs[1:]):
            raise ValueError("a pretrained translator needs its name, its own architecture and just one pair")
        return self

    @classmethod
    def of_pretrained(cls, name: str, pair: str | None) -> Self:
        """For `hf:NAME`, to which nothing has been added."""
        if pair is None:
            raise UserError(f"Say what {name} is to translate: --pair en-de, or in Python pair=.")
        source, target = parse_pair(pair)
        direction = Direction(source=source, target=target, policy=PRETRAINED_POLICY, length_ratio=PRETRAINED_RATIO)
        model, pretrained = ModelConfig(architecture=PRETRAINED), Pretrained(name=name.removeprefix(HUB))
        return cls(pairs=(direction,), tokenized=False, unit="word", model=model, pretrained=pretrained)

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

    def check_allowed(self, plugins: Collection[str], owner: object) -> None:
        """Of the parts that loading needs. The detector and the default policies are checked when they are used."""
        ARCHITECTURES.check_allowed(self.model.architecture, plugins, owner)
        FUSIONS.check_allowed(self.model.fusion, plugins, owner)
        for head in self.heads:
            HEADS.check_allowed(head, plugins, owner)


def read_card(folder: Path, plugins: Collection[str] = ()) -> Card:
    """Refuses a card that names code which is neither installed as a plug-in nor in the modules `plugins`."""
    stored = read_versioned(folder / CARD, FORMAT)
    if stored["format"] == 1:  # it had one pair, whose keys stood among the others
        pair = {key: stored.pop(key) for key in Direction.model_fields if key in stored}
        stored["pairs"] = [pair]
    card = validate(Card, stored, str(folder / CARD))
    card.check_allowed(plugins, folder)
    return card
