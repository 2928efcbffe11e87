"""Sentences to score a model on, with their references and images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmsimt.decoding.sentence import Translation
from mmsimt.decoding.translator import BATCH_SIZE, Translator
from mmsimt.evaluation.logs import Instance
from mmsimt_features.store import FeatureStore


@dataclass
class StoredImages(Sequence[Any]):
    """Each sentence's regions, read when they are needed. Row -1 gives None."""

    store: FeatureStore
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return replace(self, rows=self.rows[place])
        if self.rows[place] < 0:
            return None
        features, counts = self.store.read([self.rows[place]])
        return features[0, : counts[0]]

    def shuffled(self, seed: int) -> "StoredImages":
        """Every image is replaced by another of the same set."""
        images = np.random.default_rng(seed).permutation(np.unique(self.rows[self.rows >= 0]))
        other = dict(zip(images.tolist(), np.roll(images, 1).tolist(), strict=True))
        return replace(self, rows=np.array([other.get(row, -1) for row in self.rows.tolist()]))


@dataclass
class TestSet:
    __test__ = False  # not a test, whatever pytest makes of the name

    sources: list[str]
    references: list[str] | None = None
    images: Sequence[Any] | None = None
    tokenized: bool = False
    start: int = 0  # the first sentence's index

    def __getitem__(self, part: slice) -> "TestSet":
        references = None if self.references is None else self.references[part]
        images = None if self.images is None else self.images[part]
        return TestSet(self.sources[part], references, images, self.tokenized, self.start + (part.start or 0))

    def decode(
        self, translator: Translator, policies: Sequence[str | None], batch_size: int = BATCH_SIZE
    ) -> list[list[Instance]]:
        """A SimulEval log for each policy."""
        sweep = translator.sweep(self.sources, policies, self.images, self.tokenized, batch_size, self.start + 1)
        return [[self.instance(translator, *numbered) for numbered in enumerate(results)] for results in sweep]

    def instance(self, translator: Translator, place: int, translation: Translation) -> Instance:
        model = translator.model
        reference = None if self.references is None else self.references[place]
        in_pieces = reference is not None and model.card.unit == "piece"
        return Instance(
            index=self.start + place,
            source=self.sources[place],
            source_length=translation.source_length,
            prediction=translation.text,
            prediction_length=len(translation.delays),
            delays=translation.delays,
            elapsed=[0] * len(translation.delays),  # as in SimulEval's logs of text
            reference=reference,
            unit=model.card.unit,
            reference_length=len(model.vocabularies.target.encode(str(reference).split())) if in_pieces else None,
            tokenized=self.tokenized,
        )
