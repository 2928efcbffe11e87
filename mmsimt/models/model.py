"""A trained model: its network, its vocabularies and the card that describes it; and the folder that holds them."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import safetensors.torch
import torch
from pydantic import TypeAdapter
from torch import Tensor

from mmsimt.config.card import FORMAT, Card, Direction, read_card
from mmsimt.config.folders import CARD, find_model, is_pretrained
from mmsimt.config.schema import Precision
from mmsimt.data.batching import Output
from mmsimt.data.casing import Casing
from mmsimt.data.language import Language
from mmsimt.data.subwords import Subwords
from mmsimt.data.tokenizer import Tokenizer, Vocabularies
from mmsimt.models.build import build_network, rename_first_format, weight_shapes
from mmsimt.models.network import Network
from mmsimt_common.errors import UserError
from mmsimt_common.files import digest, replacing, write_text
from mmsimt_common.plugins import allow
from mmsimt_features.record import DetectorRecord

if TYPE_CHECKING:
    from mmsimt.models.hub.network import PretrainedNetwork

WEIGHTS = "weights.safetensors"
LANGUAGES = "languages.json"

_Languages = TypeAdapter(dict[str, Language])


@dataclass
class Model:
    card: Card
    vocabularies: Vocabularies
    network: Network
    languages: dict[str, Language]
    pair: str | None = None  # the one that it translates now
    plugins: frozenset[str] = frozenset()  # the modules whose code the user has allowed it
    precision: Precision = "float32"  # that it decodes in

    @classmethod
    def create(cls, card: Card, vocabularies: Vocabularies, languages: dict[str, Language]) -> "Model":
        """With random weights."""
        return cls(card, vocabularies, build_network(card, vocabularies), languages)

    @classmethod
    def load(cls, name: str | Path, plugins: str | Iterable[str] = (), pair: str | None = None) -> "Model":
        """`name` is a model folder, a run folder, a shipped name or `hf:NAME`. Nothing in it is run as code.

        It may use the plug-ins that are installed, and those in the modules `plugins`. Only `hf:NAME` needs `pair`.
        """
        allowed = allow(plugins)
        if is_pretrained(name):
            card, vocabularies = _with_translator(Card.of_pretrained(str(name), pair))
            (direction,) = card.pairs
            model = cls.create(card, vocabularies, {direction.source: Language(), direction.target: Language()})
            return replace(model, plugins=allowed)
        folder, pair = find_model(name)
        card = read_card(folder, allowed)
        card, vocabularies = _with_translator(card) if card.pretrained else (card, _read_subwords(folder))
        with _reading(folder / ("casing.json" if card.format == 1 else LANGUAGES)) as path:
            languages = _read_languages(path, card, vocabularies.target)
        with _reading(folder / WEIGHTS) as path:
            weights = safetensors.torch.load_file(path)
            weights = rename_first_format(weights) if card.format == 1 else weights
            _check_shapes(weights, weight_shapes(card, vocabularies))
        model = cls.create(card, vocabularies, languages)
        model.network.load_state_dict(weights)
        model.network.eval()
        return replace(model, pair=pair, plugins=allowed)

    def save(self, folder: Path, dtype: torch.dtype = torch.float32) -> None:
        """The card goes last, so a folder that has one is whole."""
        weights = {name: _stored(tensor, dtype) for name, tensor in self.network.state_dict().items()}
        subwords = {f"{side}.spm": own.stored for side, own in self.vocabularies._asdict().items()}
        contents = {
            **({} if self.card.pretrained else subwords),
            LANGUAGES: _Languages.dump_json(self.languages, exclude_defaults=True),
            WEIGHTS: safetensors.torch.save(weights),
        }
        for name, content in contents.items():
            with replacing(folder / name) as partial:
                partial.write_bytes(content)
        heads = self.network.heads
        options = {name: own for name in heads.names if (own := heads[name].options.model_dump(mode="json"))}
        card = self.card.model_copy(update={"format": FORMAT, "heads": heads.names, "head_options": options})
        write_text(folder / CARD, card.model_dump_json(indent=2) + "\n")

    def for_pair(self, pair: str | None) -> "Model":
        """The same network, set to one of its pairs. None will do where there is no choice left."""
        if pair and self.pair not in (None, pair):
            raise UserError(f"This model translates {self.pair}, not {pair}")
        return replace(self, pair=self.card.direction(pair or self.pair).pair)

    def in_precision(self, precision: Precision) -> "Model":
        """For decoding only."""
        allowed = ("float32", "bfloat16") if self.card.pretrained else ("float32", "int8")
        if precision not in allowed:
            raise UserError(f"This model decodes in {' or '.join(allowed)}, not in {precision}")
        if self.card.pretrained:
            cast("PretrainedNetwork", self.network).runner.bfloat16 = precision == "bfloat16"
        return replace(self, precision=precision)

    @property
    def direction(self) -> Direction:
        return self.card.direction(self.pair)

    @property
    def takes_speech(self) -> bool:
        return bool(self.card.pretrained) and cast("PretrainedNetwork", self.network).runner.takes_speech

    @property
    def source_language(self) -> Language:
        return self.languages[self.direction.source]

    @property
    def target_language(self) -> Language:
        return self.languages[self.direction.target]

    def unit_ending_pieces(self) -> list[bool]:
        """For each target piece, whether writing it completes a unit."""
        target = self.vocabularies.target
        return target.ends_word.tolist() if self.card.unit == "word" else [True] * len(target)

    @property
    def output(self) -> Output:
        direction, pieces = self.direction, self.target_language.pieces
        start = self.vocabularies.target.start(direction.target)
        return Output(direction.pair, start, None if pieces is None else np.array(pieces))

    def digest(self) -> str:
        """Identifies the weights, as float16 so that an exported model keeps its original's."""
        weights = hashlib.sha256((self.card.pretrained.revision or "").encode() if self.card.pretrained else b"")
        # The order is that of format 1's names, by which stored results know their model.
        for _, tensor in sorted(self.network.state_dict().items(), key=lambda item: item[0].removeprefix("fusion.")):
            weights.update(tensor.to("cpu", torch.float16).numpy().tobytes())
        return weights.hexdigest()[:12]

    def description_digest(self) -> str:
        """Identifies all else that its translations depend on."""
        protos = [hashlib.sha256(vocabulary.stored).hexdigest() for vocabulary in self.vocabularies]
        parts = [self.card.model_dump(mode="json"), protos, _Languages.dump_python(self.languages, mode="json")]
        return digest(parts if self.precision == "float32" else [*parts, self.precision])

    def check_detector(self, detector: DetectorRecord, path: Path) -> None:
        own = self.card.detector
        if own is not None and own.without_precision() != detector.without_precision():
            raise UserError(f"{path} has features of {detector}, but the model was trained on those of {own}")


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except UserError as error:
        raise UserError(f"{path.parent}: {error}") from None
    except (OSError, RuntimeError, ValueError, TypeError, safetensors.SafetensorError) as error:
        raise UserError(f"{path} is missing, damaged or from another model ({str(error)[:200]})") from error


def _read_subwords(folder: Path) -> Vocabularies:
    with _reading(folder / "source.spm") as path:
        source = Subwords(path.read_bytes())
    with _reading(folder / "target.spm") as path:
        return Vocabularies(source, source if path.read_bytes() == source.stored else Subwords(path.read_bytes()))


def _with_translator(card: Card) -> tuple[Card, Vocabularies]:
    from mmsimt.models.hub.loading import load_translator  # transformers is slow to import

    assert card.pretrained is not None
    vocabularies, found = load_translator(card.pretrained, card.pairs[0])
    return card.model_copy(update={"pretrained": found}), vocabularies


def _stored(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """A copy, since a plug-in's weights may share memory. A count stays a whole number."""
    return tensor.to("cpu", dtype if tensor.is_floating_point() else tensor.dtype, copy=True).contiguous()


def _read_languages(path: Path, card: Card, target: Tokenizer) -> dict[str, Language]:
    if card.format == 1:
        (pair,), usual = card.pairs, TypeAdapter(dict[str, str]).validate_json(path.read_bytes())
        return {pair.source: Language(), pair.target: Language(casing=Casing(usual=usual))}
    languages = _Languages.validate_json(path.read_bytes())
    for code in (code for pair in card.pairs for code in (pair.source, pair.target)):
        if code not in languages:
            raise ValueError(f"it lacks the language {code}")
        own = languages[code].pieces
        if own is not None and ([*own] != sorted({*own, *target.special}) or own[0] < 0 or own[-1] >= len(target)):
            raise ValueError(f"the pieces of {code} do not fit the vocabulary")
    return languages


def _check_shapes(weights: dict[str, Tensor], wanted: dict[str, torch.Size]) -> None:
    for name in wanted | weights:
        needed, found = wanted.get(name), weights[name].shape if name in weights else None
        if needed != found:
            shapes = ["missing" if shape is None else list(shape) for shape in (found, needed)]
            raise ValueError(f"{name} is {shapes[0]} here, and {shapes[1]} by {CARD}")
