"""Writes a whole feature file, one image at a time."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from mmsimt_common.errors import UserError
from mmsimt_common.files import replacing
from mmsimt_features.record import DetectorRecord
from mmsimt_features.store import FORMAT_VERSION, IMAGE_TABLES, ImageFile, Regions

TABLE_TYPES = {"boxes": np.float32, "labels": np.int32, "scores": np.float32}


@dataclass(frozen=True)
class Header:
    detector: DetectorRecord
    max_regions: int
    classes: Sequence[str] = ()
    request: str = ""  # a digest of the options as given, by which a repeated command knows its own file


@dataclass(frozen=True)
class Row:
    name: str
    regions: Regions
    image: ImageFile = ImageFile()  # noqa: RUF009 (a tuple)


def write_store(path: Path, header: Header, count: int, rows: Iterable[Row]) -> None:
    """Streams `count` rows into `path`, which appears only when it is whole."""
    shape = (count, header.max_regions)
    names: list[str] = []
    tables: dict[str, np.ndarray] = {"counts": np.zeros(count, np.int32)}
    images: list[ImageFile] = []
    padded = np.zeros((header.max_regions, header.detector.width), np.float16)
    with _creating(path) as file:
        features = file.create_dataset("features", (*shape, header.detector.width), "<f2")
        for index, row in zip(range(count), rows, strict=True):
            found = len(row.regions.features)
            padded[:found], padded[found:] = to_half(row.regions.features, row.name), 0
            features[index] = padded
            names.append(row.name)
            images.append(row.image)
            tables["counts"][index] = found
            for name, dtype in TABLE_TYPES.items():
                if (values := getattr(row.regions, name)) is not None:
                    if name not in tables:
                        tables[name] = np.zeros(shape + values.shape[1:], dtype)
                    tables[name][index, :found] = values
        file.create_dataset("ids", data=names, dtype=h5py.string_dtype())
        file.update(tables)
        sizes, checksums = zip(*images, strict=True)
        file.update(zip(IMAGE_TABLES, (np.array(sizes, np.int64), np.array(checksums, "S16")), strict=True))
        file.attrs.update(
            format_version=FORMAT_VERSION,
            detector=header.detector.name,
            weights=header.detector.weights,
            settings=json.dumps(header.detector.settings),
            classes=json.dumps(list(header.classes)),
            request=header.request,
        )


@contextmanager
def _creating(path: Path) -> Iterator[h5py.File]:
    try:
        # HDF5 writes through a Python file so that a full disk is an ordinary OSError.
        with replacing(path) as partial, partial.open("w+b") as stream, h5py.File(stream, "w") as file:
            yield file
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}") from error


def to_half(features: np.ndarray, name: str) -> np.ndarray:
    with np.errstate(over="ignore"):
        half = features.astype(np.float16, copy=False)
    if not np.isfinite(half).all():
        raise UserError(f"The features of {name} hold NaN or a value past float16's limit of 65,504")
    return half
