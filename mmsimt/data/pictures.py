"""The pictures of training pairs."""

from dataclasses import dataclass

import numpy as np

from mmsimt_features.store import FeatureStore

RIDGE = 0.3


@dataclass
class TrainingPictures:
    store: FeatureStore
    rows: np.ndarray  # for each pair of the corpus; -1 where it has none

    def has(self, pairs: np.ndarray) -> np.ndarray:
        return self.rows[pairs] >= 0

    def read(self, pairs: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The regions [pairs, regions, width], and how many of each are real."""
        return self.store.read(self.rows[pairs])


class Imitator:
    """Turns a caption into a likely picture of it: a linear map, plus what that map misses of some real picture.

    Each draw is another picture, so none can be learned by heart.
    """

    def __init__(self, captions: np.ndarray, own_captions: np.ndarray, pictures: np.ndarray) -> None:
        """`captions` and `pictures` are embeddings. `own_captions` gives each picture's place among the captions."""
        every, seen = _unit(captions), _unit(pictures)
        every -= every.mean(0)
        every /= max(every.std(), 1e-6)
        told, centre = every[own_captions], seen.mean(0)
        penalty = RIDGE * len(told) * np.eye(told.shape[1], dtype=np.float32)
        self._expected = every @ np.linalg.solve(told.T @ told + penalty, told.T @ (seen - centre))
        self._missed = seen - self._expected[own_captions]

    def __call__(self, captions: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """[captions, 1, width]"""
        return (self._expected[captions] + self._missed[random.integers(len(self._missed), size=len(captions))])[
            :, None
        ]


@dataclass
class MixedPictures(TrainingPictures):
    """Real pictures, imitated ones where there is a caption, and now and then another sentence's."""

    captions: np.ndarray  # for each pair of the corpus, its place among the imitator's, or -1
    imitator: Imitator | None
    real_share: float  # of the draws for a pair that has both
    mismatched: float

    def has(self, pairs: np.ndarray) -> np.ndarray:
        return (self.rows[pairs] >= 0) | (self.captions[pairs] >= 0)

    def read(self, pairs: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        pairs = np.where(random.random(len(pairs)) < self.mismatched, np.roll(pairs, 1), pairs)
        if self.imitator is None:
            return super().read(pairs, random)
        rows, captions = self.rows[pairs], self.captions[pairs]
        imitated = (captions >= 0) & ((rows < 0) | (random.random(len(pairs)) >= self.real_share))
        regions, counts = self.store.read(np.where(imitated, -1, rows))
        regions = regions[:, :1].copy()  # an imitation has only the whole picture's embedding
        regions[imitated] = self.imitator(captions[imitated], random)
        return regions, np.minimum(counts, 1) + imitated


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
