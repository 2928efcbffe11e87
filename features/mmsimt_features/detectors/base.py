"""What every detector offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from PIL import Image

from mmsimt_features.errors import UserError, unknown
from mmsimt_features.images import open_image
from mmsimt_features.record import DetectorRecord
from mmsimt_features.store import Regions

Key = TypeVar("Key")

PRECISIONS = ("float32", "bfloat16", "float16")
MIN_SIZE, MAX_SIZE = 32, 2048
MAX_REGIONS = 1000


@dataclass(frozen=True)
class Options:
    size: int | None
    regions: int
    precision: str | None
    device: str | None
    exact_precision: bool = True  # False allows float32 in place of a half precision that the device is slow at

    def __post_init__(self) -> None:
        if self.size is not None and not MIN_SIZE <= self.size <= MAX_SIZE:
            raise UserError(f"size must be from {MIN_SIZE} to {MAX_SIZE} pixels, not {self.size}")
        if not 1 <= self.regions <= MAX_REGIONS:
            raise UserError(f"regions must be from 1 to {MAX_REGIONS}, not {self.regions}")
        if self.precision is not None and self.precision not in PRECISIONS:
            raise unknown("precision", self.precision, PRECISIONS)


class Detector(ABC):
    record: DetectorRecord
    classes: Sequence[str] = ()
    max_regions: int
    batch_pixels = 800_000  # on a CPU, larger batches fall out of the cache

    @abstractmethod
    def prepare(self, image: Image.Image) -> np.ndarray:
        """An RGB image at the network's size, as uint8 [height, width, 3]. Runs in several threads at once."""

    @abstractmethod
    def detect_batch(self, pixels: np.ndarray) -> list[Regions]:
        """The regions of prepared images of one shape, [batch, height, width, 3]."""

    def embed_captions(self, captions: Sequence[str]) -> Iterator[np.ndarray]:
        """For a kind that reads text: embeddings [captions, width] beside the pictures', a batch at a time."""
        raise NotImplementedError

    def detect(self, images: Sequence[Image.Image]) -> list[Regions]:
        found = dict(self.detect_prepared(enumerate(self.prepare(open_image(image)) for image in images)))
        return [found[index] for index in range(len(images))]

    def detect_prepared(
        self, images: Iterable[tuple[Key, np.ndarray]], batch_size: int | None = None
    ) -> Iterator[tuple[Key, Regions]]:
        """Batches hold one shape only, because padding would make an image's features depend on its neighbours."""
        waiting: dict[tuple[int, ...], dict[Key, np.ndarray]] = {}

        def run(shape: tuple[int, ...]) -> Iterator[tuple[Key, Regions]]:
            batch = waiting.pop(shape)
            return zip(batch, self.detect_batch(np.stack(list(batch.values()))), strict=True)

        for key, pixels in images:
            shape = pixels.shape
            waiting.setdefault(shape, {})[key] = pixels
            if len(waiting[shape]) >= (batch_size or self.batch_pixels // (shape[0] * shape[1])):
                yield from run(shape)
        for shape in list(waiting):
            yield from run(shape)
