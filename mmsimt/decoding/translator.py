"""The Python interface: whole files and live streams, through the same engine."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mmsimt.decoding.engine import Engine
from mmsimt.decoding.model import Model
from mmsimt.decoding.sentence import Reader, Translation, Writer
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
    def __init__(self, model: Model) -> None:
        self.model = model

    @classmethod
    def load(cls, model: str | Path, device: str | None = None) -> "Translator":
        """`model` is a shipped name, a model folder or a run folder."""
        loaded = Model.load(model)
        loaded.network.to(choose_device(device))
        return cls(loaded)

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
        readers = [self.read(line, tokenized, number) for number, line in enumerate(lines, first_line)]
        if images is not None and len(images) != len(readers):
            raise UserError(f"There are {len(readers):,} sentences but {len(images):,} images")
        engine = Engine(self.model)
        results: dict[int, list[Translation]] = {}
        rows = sum(2 * policy.beam if isinstance(policy, Consecutive) else 1 for policy in chosen)  # for one sentence
        for places in _batches(readers, max(1, 4 * batch_size // max(4, rows))):
            for place in places:
                if readers[place].words:
                    readers[place].source.regions = self.regions(None if images is None else images[place])
            writers = [[Writer(readers[place], policy) for policy in chosen] for place in places]
            hypotheses = [writer.hypothesis for own in writers for writer in own]
            engine.advance(hypotheses)
            engine.release(hypotheses)
            for place, own in zip(places, writers, strict=True):
                results[place] = [writer.translation() for writer in own]
                readers[place].source.regions = None
        return [[results[place][column] for place in range(len(readers))] for column in range(len(chosen))]

    def stream(
        self, policy: str | Policy | None = None, image: Image = None, tokenized: bool = False, segment: bool = False
    ) -> Stream:
        """With `segment`, the stream finds the ends of sentences itself."""
        return Stream(Engine(self.model), self.policy(policy), self.regions(image), tokenized, segment)

    def policy(self, policy: str | Policy | None) -> Policy:
        """The policy for a spec, or the model's default, once it is clear that this model can follow it."""
        if policy is None:
            policy = parse_policy(self.model.card.policy, trusted=False)  # a model file must not make us import code
        elif isinstance(policy, str):
            policy = parse_policy(policy)
        if policy.needs_head and policy.needs_head not in self.model.network.heads:
            raise UserError(
                f"This model has not been trained for the {type(policy).__name__} policy: it has no "
                f"{policy.needs_head} head. Its default policy is {self.model.card.policy}."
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

    def read(self, line: str, tokenized: bool, number: int = 1) -> Reader:
        reader = Reader(self.model, tokenized, None)
        try:
            reader.add(clean(line).split(), final=True)
        except UserError as error:
            raise UserError(f"line {number}: {error}") from None
        return reader


def _batches(readers: list[Reader], size: int) -> Iterator[list[int]]:
    """Places of sentences of similar length, the longest first so that the caches are allocated once."""
    places = sorted(range(len(readers)), key=lambda place: -len(readers[place].source.pieces))
    start = 0
    while start < len(places):
        longest = len(readers[places[start]].source.pieces)
        count = max(1, size * PIECES_PER_HYPOTHESIS // max(longest, PIECES_PER_HYPOTHESIS))
        yield places[start : start + count]
        start += count
