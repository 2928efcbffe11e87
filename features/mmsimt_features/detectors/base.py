"""What every detector offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from PIL import Image

from mmsimt_common.errors import UserError, unknown
from mmsimt_features.detectors.spec import Spec
from mmsimt_features.images import open_image
from mmsimt_features.record import DetectorRecord
from mmsimt_features.store import Regions

PRECISIONS = ("float32", "bfloat16", "float16")
MIN_SIZE, MAX_SIZE = 32, 2048
MAX_REGIONS = 1000


@dataclass(frozen=True)
class Setup:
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
    """A plug-in gives `feature_width` and `detect_batch`. The fields of its dataclass `Options` are its spec's keys."""

    @dataclass
    class Options:
        pass

    feature_width: int
    usual_size = 224
    record: DetectorRecord
    classes: Sequence[str] = ()
    max_regions: int
    batch_pixels = 800_000  # on a CPU, larger batches fall out of the cache

    def __init__(self, spec: Spec, setup: Setup) -> None:
        self.options, chosen = _typed_options(self.Options, spec)
        self.size = setup.size or self.usual_size
        self.max_regions = setup.regions
        settings = chosen | {"size": self.size, "regions": self.max_regions, "precision": "float32"}
        self.record = DetectorRecord(str(spec), "none", settings, self.feature_width)

    def prepare(self, image: Image.Image) -> np.ndarray:
        """An RGB image at the network's size, as uint8 [height, width, 3]. Runs in several threads at once."""
        return np.asarray(image.resize((self.size, self.size)))

    @abstractmethod
    def detect_batch(self, pixels: np.ndarray) -> list[Regions]:
        """The regions of prepared images of one shape, [batch, height, width, 3]."""

    def embed_captions(self, captions: Sequence[str]) -> Iterator[np.ndarray]:
        """For a kind that reads text: embeddings [captions, width] beside the pictures', a batch at a time."""
        raise NotImplementedError

    def detect(self, images: Sequence[Image.Image]) -> list[Regions]:
        found = dict(self.detect_prepared(enumerate(self.prepare(open_image(image)) for image in images)))
        return [found[index] for index in range(len(images))]

    def detect_prepared[Key](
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


def _typed_options(kind: Any, spec: Spec) -> tuple[Any, dict[str, Any]]:
    """The options, and all their values as JSON holds them."""
    names = [field.name for field in fields(kind)]
    if strangers := spec.values.keys() - set(names):
        raise unknown(f"{spec.kind} option", min(strangers), names)
    if not names:
        return kind(), {}
    from pydantic import TypeAdapter, ValidationError  # detectron2's environment does without it

    try:
        options = TypeAdapter(kind).validate_python(spec.values)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"The detector's {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    return options, TypeAdapter(kind).dump_python(options, mode="json")
