"""The Python interface: whole files and live streams, through the same engine."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mmsimt.data.words import source_words
from mmsimt.decoding.boundaries import Boundaries
from mmsimt.decoding.engine import Engine
from mmsimt.decoding.familiarity import Familiarity
from mmsimt.decoding.model import Model
from mmsimt.decoding.sentence import Reader, Translation, Writer, check_words, cut_sentences, translation
from mmsimt.decoding.stream import Stream
from mmsimt.policies import Policy, parse_policy
from mmsimt.policies.rules import Consecutive
from mmsimt_features.devices import choose_device
from mmsimt_features.errors import UserError
from mmsimt_features.lines import clean
from mmsimt_features.store import Regions

if TYPE_CHECKING:
    from mmsimt_features.detectors import Detector

Image = Any  # a path, a PIL image, `Regions`, or an array of features [regions, width]

BATCH_SIZE = 128  # sentences that step together; more would leave a CPU's cache
PIECES_PER_HYPOTHESIS = 32  # a batch of longer sentences is smaller, so that memory stays bounded


class Translator:
    def __init__(self, model: Model, notice: bool = False) -> None:
        """With `notice`, it logs a warning, once, if much of its input is unknown to the model."""
        self.model = model
        self._familiarity = Familiarity(model) if notice else None

    @classmethod
    def load(cls, model: str | Path, device: str | None = None, pair: str | None = None) -> "Translator":
        """`model` is a shipped name, a model folder or a run folder. `pair` chooses, if it has several."""
        loaded = Model.load(model).for_pair(pair)
        loaded.network.to(choose_device(device))
        return cls(loaded, notice=True)

    def translate(
        self,
        lines: Iterable[str],
        policy: str | Policy | None = None,
        images: Sequence[Image] | None = None,
        tokenized: bool = False,
        batch_size: int = BATCH_SIZE,
    ) -> list[Translation]:
        """One result per line. `images`, if given, has one entry per line, which may be None."""
        return self.sweep(lines, [policy], images, tokenized, batch_size)[0]

    def sweep(
        self,
        lines: Iterable[str],
        policies: Sequence[str | Policy | None],
        images: Sequence[Image] | None = None,
        tokenized: bool = False,
        batch_size: int = BATCH_SIZE,
        first_line: int = 1,
    ) -> list[list[Translation]]:
        """The translations under each policy. Every sentence is encoded once."""
        if isinstance(lines, str):
            raise UserError("Give a list of sentences, not one string")
        chosen = [self.policy(policy) for policy in policies]
        lines = list(lines)
        read = [self.read(line, tokenized, number) for number, line in enumerate(lines, first_line)]
        if images is not None and len(images) != len(lines):
            raise UserError(f"There are {len(lines):,} sentences but {len(images):,} images")
        if self._familiarity:
            self._familiarity.check(lines)
        engine = Engine(self.model)
        results = {place: [Translation("", [], 0)] * len(chosen) for place in range(len(lines))}
        finished: dict[int, list[list[Writer]]] = {}  # [line][sentence][policy], until the line is whole
        rows = sum(2 * policy.beam if isinstance(policy, Consecutive) else 1 for policy in chosen)  # for one sentence
        for batch in _batches(read, max(1, 4 * batch_size // max(4, rows))):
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

    def stream(
        self, policy: str | Policy | None = None, image: Image = None, tokenized: bool = False, segment: bool = False
    ) -> Stream:
        """With `segment`, the stream finds the ends of sentences itself."""
        chosen, regions = self.policy(policy), self.regions(image)
        return Stream(Engine(self.model), chosen, regions, tokenized, segment, self._familiarity)

    def policy(self, policy: str | Policy | None) -> Policy:
        """The policy for a spec, or the model's default, once it is clear that this model can follow it."""
        if policy is None:
            policy = parse_policy(
                self.model.direction.policy, trusted=False
            )  # a model file must not make us import code
        elif isinstance(policy, str):
            policy = parse_policy(policy)
        if policy.needs_head and policy.needs_head not in self.model.network.heads:
            raise UserError(
                f"This model has not been trained for the {type(policy).__name__} policy: it has no "
                f"{policy.needs_head} head. Its default policy is {self.model.direction.policy}."
            )
        return policy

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
        """Runs the detector that the model was trained with, with the same settings."""
        from mmsimt_features.images import open_image

        picture = open_image(image)
        return self.detector.detect([picture])[0]

    @cached_property
    def detector(self) -> "Detector":
        from mmsimt_features.detectors import load_recorded

        if self.model.card.detector is None:
            raise UserError("This model was trained on text alone, and cannot use an image")
        return load_recorded(self.model.card.detector, str(self.model.network.device))

    def read(self, line: str, tokenized: bool, number: int = 1) -> list[Reader]:
        """One for each sentence of the line."""
        characters = self.model.source_language.characters
        words, readers = source_words(clean(line), characters), []
        try:
            check_words(words)
            for sentence in filter(
                None, cut_sentences(words, True, Boundaries(self.model.direction.source, characters))
            ):
                readers.append(Reader(self.model, tokenized, None))
                readers[-1].add(sentence, final=True)
        except UserError as error:
            raise UserError(f"line {number}: {error}") from None
        return readers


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
