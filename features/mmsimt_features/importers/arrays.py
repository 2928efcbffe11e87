"""NumPy files whose rows follow an image list: Multi30K's bottom-up `.npz` and `.npy` of ResNets and ViTs."""

import logging
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from mmsimt_common.errors import UserError
from mmsimt_features.store import Regions
from mmsimt_features.writer import Row

MAX_ROW_BYTES = 32 << 20
MAX_TOKENS = 4096 + 16  # a grid of 64 x 64, with CLS and registers
logger = logging.getLogger(__name__)


class RowReader:
    """An `.npy` stream, a row at a time. np.load cannot map an array that is inside a zip file."""

    def __init__(self, stream: IO[bytes], images: int) -> None:
        first_version = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
        self.shape, by_column, self.dtype = read_header(stream)
        self.stream = stream
        self.row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        if self.dtype.kind not in "fiu":
            raise ValueError(f"it holds {self.dtype}, not numbers")
        if by_column:
            raise ValueError("it is in Fortran order; save numpy.ascontiguousarray(array) instead")
        if len(self.shape) < 2 or not 0 < self.row_bytes <= MAX_ROW_BYTES:
            raise ValueError(f"its shape {self.shape} does not give 1 to {MAX_ROW_BYTES:,} bytes for each image")
        if self.shape[0] != images:
            raise ValueError(f"it has {self.shape[0]:,} rows, and the image list has {images:,} names")

    def __iter__(self) -> Iterator[np.ndarray]:
        for row in range(self.shape[0]):
            data = self.stream.read(self.row_bytes)
            if len(data) < self.row_bytes:
                raise ValueError(f"it is cut short in row {row + 1:,}")
            yield np.frombuffer(data, self.dtype).reshape(self.shape[1:])


@contextmanager
def _blaming(label: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"Cannot import {label}: {error}") from error


def read_arrays(path: Path, names: list[str], file_name: str, label: str) -> Iterator[tuple[str, Row]]:
    """Each row with its layout's name. `file_name` says which kind `path` is, and `label` names it in errors."""
    if file_name.lower().endswith(".npz"):
        return (("bottom-up-npz", row) for row in _read_npz(path, names, label))
    return _read_npy(path, names, label)


def _read_npy(path: Path, names: list[str], label: str) -> Iterator[tuple[str, Row]]:
    with _blaming(label), path.open("rb") as stream:
        rows = RowReader(stream, len(names))
        if len(rows.shape) > 4:
            shapes = "(images, channels), (images, tokens, width) or (images, channels, height, width)"
            raise ValueError(f"its shape is {rows.shape}, not {shapes}")
        if len(rows.shape) == 3 and rows.shape[1] > MAX_TOKENS:
            raise ValueError(f"its shape {rows.shape} has more than the limit of {MAX_TOKENS:,} tokens for an image")
        if len(rows.shape) == 4 and rows.shape[1] == rows.shape[2] < rows.shape[3]:
            raise ValueError(f"its shape {rows.shape} has the channels last; save array.transpose(0, 3, 1, 2).copy()")
        for name, row in zip(names, rows, strict=True):
            if row.ndim == 2:
                yield "vit-npy", Row(name, _from_tokens(row))
            else:
                yield "resnet-npy", Row(name, Regions.from_grid(row if row.ndim == 3 else row[:, None, None]))


def _from_tokens(tokens: np.ndarray) -> Regions:
    """The last tokens are taken for a square of patches, and those before them for the whole picture, as CLS is."""
    side = math.isqrt(len(tokens))
    whole = len(tokens) - side**2
    return Regions.from_tokens(tokens[:whole], tokens[whole:].T.reshape(-1, side, side))


def _read_npz(path: Path, names: list[str], label: str) -> Iterator[Row]:
    with _blaming(label), zipfile.ZipFile(path) as archive, archive.open("features.npy") as stream:
        rows = RowReader(stream, len(names))
        if len(rows.shape) != 3:
            raise ValueError(f"`features` has shape {rows.shape}, not (images, regions, width)")
        labels = _per_region(archive, "objects_id", rows.shape, dimensions=2)
        boxes = _per_region(archive, "boxes_and_areas", rows.shape, dimensions=3)
        if boxes is None or boxes.shape[2] < 4 or not abs(boxes[..., :4]).max() <= 1.05:
            logger.warning("%s has no boxes as fractions of the image, so its boxes are left at zero", label)
            boxes = np.zeros((*rows.shape[:2], 4), np.float32)
        for row, (name, features) in enumerate(zip(names, rows, strict=True)):
            yield Row(name, Regions(features, boxes[row, :, :4].clip(0, 1), None if labels is None else labels[row]))


def _per_region(archive: zipfile.ZipFile, key: str, shape: tuple[int, ...], dimensions: int) -> np.ndarray | None:
    if f"{key}.npy" not in archive.namelist():
        return None
    with archive.open(f"{key}.npy") as stream:
        rows = RowReader(stream, shape[0])
        if len(rows.shape) != dimensions or rows.shape[1] != shape[1] or math.prod(rows.shape[2:]) > 16:
            raise ValueError(f"`{key}` has shape {rows.shape}, which does not go with features of shape {shape}")
        return np.stack(list(rows))
