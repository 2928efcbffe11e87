"""The Python interface: whole files and live streams, through the same engine."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mmsimt.backends import Backend, FastestBackend, backend_for
from mmsimt.config.options import spec_name
from mmsimt.config.parts import ARCHITECTURES, HEADS, POLICIES
from mmsimt.config.schema import Precision
from mmsimt.data.words import source_words
from mmsimt.decoding.boundaries import Boundaries
from mmsimt.decoding.engine import Engine
from mmsimt.decoding.familiarity import Familiarity
from mmsimt.decoding.forcing import Forced, ForcingEngine
from mmsimt.decoding.sentence import Reader, Translation, Word, Writer, check_words, cut_sentences, translation
from mmsimt.decoding.stream import Stream
from mmsimt.models.model import Model
from mmsimt.policies import Policy, parse_policy
from mmsimt.policies.rules import Consecutive
from mmsimt_common.devices import choose_device
from mmsimt_common.errors import UserError
from mmsimt_common.lines import clean
from mmsimt_features.store import Regions

if TYPE_CHECKING:
    from mmsimt_features.detectors import Detector

Image = Any  # a path, a PIL image, `Regions`, or an array of features [regions, width]

# Sentences that step together. More would leave a CPU's cache, and a GPU's time goes by its steps, not by their size.
BATCH_SIZES = {"cpu": 128, "cuda": 1024}
MOST_PRETRAINED = 256  # its caches are far larger
PIECES_PER_HYPOTHESIS = 32  # a batch of longer sentences is smaller, so that memory stays bounded


class Translator:
    """A model that is ready to translate. `Translator.load` gives one."""

    def __init__(self, model: Model, notice: bool = False, backend: Callable[[Model], Backend] = backend_for) -> None:
        """With `notice`, it logs a warning, once, if much of its input is unknown to the model."""
        if model.takes_speech:
            raise UserError("This model takes speech, not text. Give it --audio, or in Python use mmsimt.Recognizer.")
        self.model = model
        self._backend: Callable[[float], Backend] = lambda sentences: backend(model)
        self._familiarity = Familiarity(model) if notice else None

    @classmethod
    def load(
        cls,
        model: str | Path,
        device: str | None = None,
        pair: str | None = None,
        plugins: str | Iterable[str] = (),
        precision: Precision = "float32",
    ) -> "Translator":
        """`model` is a shipped name, a model folder, a run folder or `hf:NAME`. `pair` chooses, if it has several.

        `plugins` are the modules whose code it may use, beside those that are installed as plug-ins.
        A lower `precision` is faster and changes a few words: bfloat16 for a pretrained translator, int8 for our own.
        """
        loaded = Model.load(model, plugins, pair).for_pair(pair).in_precision(precision)
        loaded.network.to(choose_device(device))
        return cls._fastest(loaded)

    def for_pair(self, pair: str) -> "Translator":
        """A translator for another pair of the same model. The two share their weights."""
        return self._fastest(replace(self.model, pair=None).for_pair(pair))

    @classmethod
    def _fastest(cls, model: Model) -> "Translator":
        translator = cls(model, notice=True)
        translator._backend = FastestBackend(model).make
        return translator

    @property
    def models(self) -> tuple[Model, ...]:
        """From the one that reads the source to the one that writes the translation."""
        return (self.model,)

    @property
    def seeing(self) -> "Translator":
        """The one whose detector looks at a picture."""
        return self

    @property
    def onward(self) -> list[str]:
        """Identifies all that follows its first model."""
        return []

    def then(self, other: "Translator", policy: str | Policy | None = None) -> "Translator":
        """A translator whose words stream into `other`, which follows `policy`. Delays count the first source."""
        from mmsimt.decoding.pivot import Pivot

        return Pivot(self, other, policy)

    def translate(
        self,
        lines: Iterable[str],
        policy: str | Policy | None = None,
        images: Sequence[Image] | None = None,
        tokenized: bool = False,
        batch_size: int | None = None,
    ) -> list[Translation]:
        """One result per line. `policy` is a spec such as `wait-k:k=3`; by default, the model's own.

        `images`, if given, has one entry per line: a path, a PIL image, features from `detect`, or None.
        With `tokenized`, the text in and out is lower-cased and Moses-tokenised.
        """
        return self.sweep(lines, [policy], images, tokenized, batch_size)[0]

    def sweep(
        self,
        lines: Iterable[str],
        policies: Sequence[str | Policy | None],
        images: Sequence[Image] | None = None,
        tokenized: bool = False,
        batch_size: int | None = None,
        first_line: int = 1,
    ) -> list[list[Translation]]:
        """The translations under each policy. Every sentence is encoded once."""
        lines = _listed(lines, images)
        chosen = [self.policy(policy) for policy in policies]
        read = [self.read(line, tokenized, number) for number, line in enumerate(lines, first_line)]
        if self._familiarity:
            self._familiarity.check(lines)
        engine, batch_size = self.engine(len(lines) * len(chosen)), batch_size or self._usual_batch_size
        results = {place: [Translation("", [], 0)] * len(chosen) for place in range(len(lines))}
        finished: dict[int, list[list[Writer]]] = {}  # [line][sentence][policy], until the line is whole
        rows = sum(2 * policy.beam if isinstance(policy, Consecutive) else 1 for policy in chosen)  # for one sentence
        # The rows of one sentence share our own networks' caches of it. A pretrained one's are larger, and not shared.
        size = batch_size // max(2, rows) if self.model.card.pretrained else 4 * batch_size // max(4, rows)
        for batch in _batches(read, max(1, size)):
            places = dict.fromkeys(place for place, _ in batch)
            regions = {place: self.regions(None if images is None else images[place]) for place in places}
            hypotheses = []
            for place, reader in batch:
                reader.source.regions = regions[place]
                writers = [Writer(reader, policy) for policy in chosen]
                finished.setdefault(place, []).append(writers)
                hypotheses += [writer.hypothesis for writer in writers]
            engine.advance(hypotheses)
            engine.release(hypotheses)
            for _, reader in batch:
                reader.source.regions = None
            for place in places:
                if len(finished[place]) == len(read[place]):
                    results[place] = [translation(own) for own in zip(*finished.pop(place), strict=True)]
        return [[own[column] for own in results.values()] for column in range(len(chosen))]

    def score(
        self,
        sources: Iterable[str],
        targets: Iterable[str],
        policy: str | Policy | None = None,
        images: Sequence[Image] | None = None,
        tokenized: bool = False,
        batch_size: int | None = None,
    ) -> list[float]:
        """The log-probability of each translation, its end included, in nats. A line counts as one sentence.

        Each piece is given the whole source or, with a `policy`, as much of it as that has read when it writes.
        """
        sources, targets = _listed(sources, images), _listed(targets, None)
        if len(sources) != len(targets):
            raise UserError(f"There are {len(sources):,} sources but {len(targets):,} translations")
        chosen = Consecutive() if policy is None else self.policy(policy)
        chosen = Consecutive() if isinstance(chosen, Consecutive) else chosen  # a beam has nothing to search for
        readers, forced, end = [], [], self.model.vocabularies.target.end
        for number, (source, target) in enumerate(zip(sources, targets, strict=True), 1):
            with _on_line(number):
                readers.append(self.read_whole(source, tokenized))
                forced.append(Forced(readers[-1].source, chosen, target=[*readers[-1].encode_target(target), end]))
        engine = ForcingEngine(self._backend(len(sources)))
        if not engine.backend.gives_probabilities:
            raise UserError(f"The {self.model.card.model.architecture} gives no probability for a given translation")
        for batch in _batches([[reader] for reader in readers], batch_size or self._usual_batch_size):
            for place, reader in batch:
                reader.source.regions = self.regions(None if images is None else images[place])
            engine.advance([forced[place] for place, _ in batch])
            engine.release([forced[place] for place, _ in batch])
            for _, reader in batch:
                reader.source.regions = None
        return [each.log_prob for each in forced]

    def engine(self, sentences: float = math.inf) -> Engine:
        """A new one, with caches of its own, for so many sentences."""
        return Engine(self._backend(sentences))

    def stream(
        self, policy: str | Policy | None = None, image: Image = None, tokenized: bool = False, segment: bool = False
    ) -> Stream:
        """For text that arrives a word at a time. With `segment`, it finds the ends of unpunctuated sentences."""
        chosen, regions = self.policy(policy), self.regions(image)
        return Stream(self.engine(), chosen, regions, tokenized, segment, self._familiarity)

    def policy(self, policy: str | Policy | None) -> Policy:
        """The policy for a spec, or the model's default, once it is clear that this model can follow it."""
        if policy is None:
            policy = self.allowed_policy(self.model.direction.policy, "This model's default policy")
        elif isinstance(policy, str):
            policy = parse_policy(policy)
        if policy.needs_architecture and not isinstance(
            self.model.network, ARCHITECTURES.find(policy.needs_architecture)
        ):
            raise UserError(
                f"This policy is for a model that was trained with model.architecture: {policy.needs_architecture}"
            )
        if policy.needs_head and policy.needs_head not in self.model.network.heads:
            raise UserError(
                f"This model has not been trained for the {type(policy).__name__} policy: it has no "
                f"{HEADS.name_of(policy.needs_head)} head. Its default policy is {self.model.direction.policy}."
            )
        return policy

    def allowed_policy(self, spec: str, owner: str) -> Policy:
        """For a spec that is not the user's own, which must not make us import code."""
        POLICIES.check_allowed(spec_name(spec), self.model.plugins, owner)
        return parse_policy(spec)

    def regions(self, image: Image) -> np.ndarray | None:
        """The features of an image in any form."""
        detector = self.model.card.detector
        if image is None:
            if self.model.card.model.needs_image:
                raise UserError("This model needs an image for every sentence, and got none")
            return None
        if detector is None:
            raise UserError("This model was trained on text alone, and cannot use an image")
        if not isinstance(image, Regions) and not hasattr(image, "shape"):
            image = self.detect(image)
        features = np.asarray(image.features if isinstance(image, Regions) else image)
        if features.ndim != 2 or features.shape[1] != detector.width or not np.isfinite(features).all():
            raise UserError(f"Features must be finite, of shape (regions, {detector.width}); got {features.shape}")
        return features

    def detect(self, image: Image) -> Regions:
        """The features of a picture, which `images` accepts, by the detector that the model was trained with."""
        from mmsimt_features.images import open_image

        picture = open_image(image)
        return self.detector.detect([picture])[0]

    @cached_property
    def detector(self) -> "Detector":
        from mmsimt_features.detectors import load_recorded

        if self.model.card.detector is None:
            raise UserError("This model was trained on text alone, and cannot use an image")
        return load_recorded(self.model.card.detector, str(self.model.network.device), self.model.plugins)

    def read(self, line: str, tokenized: bool, number: int = 1) -> list[Reader]:
        """One for each sentence of the line."""
        characters = self.model.source_language.characters
        words, readers = source_words(clean(line), characters), []
        with _on_line(number):
            check_words(words)
            for sentence in cut_sentences(words, True, Boundaries(self.model.direction.source, characters)):
                if sentence:
                    readers.append(Reader(self.model, tokenized, None))
                    readers[-1].add(sentence, final=True)
        return readers

    def read_whole(self, line: str, tokenized: bool) -> Reader:
        """The line as one sentence."""
        words = source_words(clean(line), self.model.source_language.characters)
        if not words:
            raise UserError("the source is blank")
        check_words(words)
        reader = Reader(self.model, tokenized, None)
        reader.add([Word(word, arrival) for arrival, word in enumerate(words, 1)], final=True)
        return reader

    @property
    def _usual_batch_size(self) -> int:
        size = BATCH_SIZES.get(self.model.network.device.type, BATCH_SIZES["cpu"])
        return min(size, MOST_PRETRAINED) if self.model.card.pretrained else size


@contextmanager
def _on_line(number: int) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"line {number}: {error}") from None


def _listed(lines: Iterable[str], images: Sequence[Image] | None) -> list[str]:
    if isinstance(lines, str):
        raise UserError("Give a list of sentences, not one string")
    lines = list(lines)
    if images is not None and len(images) != len(lines):
        raise UserError(f"There are {len(lines):,} sentences but {len(images):,} images")
    return lines


def _batches(lines: list[list[Reader]], size: int) -> Iterator[list[tuple[int, Reader]]]:
    """Sentences with the places of their lines. The longest come first, so that the caches are allocated once."""
    longest = [max((len(reader.source.pieces) for reader in readers), default=0) for readers in lines]
    places = sorted(range(len(lines)), key=lambda place: -longest[place])
    sentences = [(place, reader) for place in places for reader in lines[place]]
    start = 0
    while start < len(sentences):
        count = max(1, size * PIECES_PER_HYPOTHESIS // max(longest[sentences[start][0]], PIECES_PER_HYPOTHESIS))
        yield sentences[start : start + count]
        start += count
