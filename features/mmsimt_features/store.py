"""The feature file: what it holds, and its reader."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from mmsimt_common.errors import UserError
from mmsimt_common.files import checksum, digest, stamp
from mmsimt_features.names import file_name, image_id
from mmsimt_features.record import DetectorRecord

FORMAT_VERSION = 1
IMAGE_TABLES = ("image_bytes", "image_checksums")
ROWS_AT_ONCE = 256

_feature_digests: dict[object, str] = {}


@dataclass(frozen=True)
class Regions:
    """One image's regions. A detector gives the best first."""

    features: np.ndarray  # [regions, width]
    boxes: np.ndarray  # [regions, 4]: x1, y1, x2, y2 as fractions of the upright image
    labels: np.ndarray | None = None  # [regions], indices into the class names
    scores: np.ndarray | None = None  # [regions]

    @classmethod
    def from_grid(cls, grid: np.ndarray) -> "Regions":
        """A region for each cell of [channels, height, width], row by row."""
        channels, height, width = grid.shape
        top, left = np.divmod(np.arange(height * width), width)
        boxes = np.stack([left, top, left + 1, top + 1], 1) / [width, height, width, height]
        return cls(grid.reshape(channels, height * width).T, boxes.astype(np.float32))

    @classmethod
    def from_tokens(cls, whole: np.ndarray, grid: np.ndarray) -> "Regions":
        """A Vision Transformer's tokens for the whole picture, [tokens, channels], and then its grid's cells."""
        cells = cls.from_grid(grid)
        boxes = np.tile(np.array([0, 0, 1, 1], np.float32), (len(whole), 1))
        return cls(np.concatenate([whole, cells.features]), np.concatenate([boxes, cells.boxes]))


class ImageFile(NamedTuple):
    """The file that a row was extracted from. Zeros stand for what is not known."""

    size: int = 0
    checksum: bytes = b""

    @classmethod
    def of(cls, path: Path) -> "ImageFile":
        return cls(path.stat().st_size, checksum(path)[:16].encode())


class FeatureStore:
    """Reads rows on demand. It keeps no file open, so threads and processes can share it, and it pickles."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        try:
            self._stamp = _stamp(self.path.stat())
            with h5py.File(self.path, locking=False) as file:
                self._read_header(file)
        except FileNotFoundError as error:
            raise UserError(f"There is no feature file {path}") from error
        except UserError:
            raise
        except (OSError, LookupError, ValueError, TypeError, AttributeError) as error:
            raise UserError(
                f"{path} is not a file from `features extract` or `features import`, or is damaged ({error})"
            ) from error

    def _read_header(self, file: h5py.File) -> None:
        attributes = file.attrs
        if attributes["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{self.path} has format version {attributes['format_version']}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade mmsimt."
            )
        features = file["features"]
        self.ids: list[str] = file["ids"].asstr()[:].tolist()
        self.counts: np.ndarray = file["counts"][:].astype(np.int64)
        self.max_regions: int = features.shape[1]
        self.classes: list[str] = list(json.loads(attributes["classes"]))
        self.request: str = attributes.get("request", "")
        name, weights, settings = (str(attributes[key]) for key in ("detector", "weights", "settings"))
        self.detector = DetectorRecord(name, weights, dict(json.loads(settings)), features.shape[2])
        self._offset = features.id.get_offset()
        if self._offset is None or features.dtype != "<f2":
            raise UserError(f"{self.path}: `features` must be uncompressed, contiguous float16, as it was written")
        rows, grid = features.shape[:1], features.shape[:2]
        required = {"features": (*grid, self.detector.width), "ids": rows, "counts": rows, "boxes": (*grid, 4)}
        for key, shape in (required | {"labels": grid, "scores": grid} | dict.fromkeys(IMAGE_TABLES, rows)).items():
            if (key in required or key in file) and file[key].shape != shape:
                raise UserError(f"{self.path}: `{key}` has the shape {file[key].shape}, where {shape} is needed")
        if not ((self.counts >= 0) & (self.counts <= self.max_regions)).all():
            raise UserError(f"{self.path}: `counts` must lie between 0 and {self.max_regions}")

    @cached_property
    def _row_of(self) -> dict[str, int]:
        exact = {name: row for row, name in enumerate(self.ids)}
        # LXMERT's ids are file names without the suffix, of which `image_id` keeps only the number.
        bare = {image_id(name): row for name, row in exact.items() if "." not in name}
        return bare | {file_name(name): row for name, row in exact.items()} | exact

    def rows(self, names: Iterable[str]) -> np.ndarray:
        """Each image's row, or -1 where the file does not have it."""
        return np.array([self._row(name) for name in names], dtype=np.int64)

    def _row(self, name: str) -> int:
        if name in self._row_of:
            return self._row_of[name]
        return self._row_of.get(file_name(name), self._row_of.get(image_id(name), -1))

    def read(self, rows: Sequence[int] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Features [rows, regions, width] in float16, and counts [rows]. Row -1 gives zeros and a count of 0."""
        rows = np.asarray(rows, dtype=np.int64)
        if (rows < -1).any():
            raise IndexError(f"No row {rows.min()} in {self.path}")
        counts = np.where(rows >= 0, self.counts[rows], 0)
        features = np.empty((len(rows), self.max_regions, self.detector.width), np.float16)
        features[rows < 0] = 0
        # Plain reads go from the page cache straight into the batch, without h5py's global lock or the GIL.
        with self.path.open("rb", buffering=0) as file:
            if _stamp(os.fstat(file.fileno())) != self._stamp:
                raise UserError(f"{self.path} was changed while in use. Run the command again.")
            for row, target in zip(rows.tolist(), features, strict=True):
                if row >= 0:
                    file.seek(self._offset + row * target.nbytes)
                    file.readinto(target.data)
        return features, counts

    @cached_property
    def tables(self) -> dict[str, np.ndarray]:
        """The small datasets that this file has. Training needs none of them."""
        with h5py.File(self.path, locking=False) as file:
            return {name: file[name][:] for name in ("boxes", "labels", "scores", *IMAGE_TABLES) if name in file}

    def image_file(self, row: int) -> ImageFile:
        return ImageFile(*(self.tables[name][row].item() for name in IMAGE_TABLES if name in self.tables))

    def image_digest(self, rows: np.ndarray) -> str:
        """Identifies the pictures of these rows."""
        files = [self.image_file(row) if row >= 0 else ImageFile(-1) for row in rows.tolist()]
        return digest([(file.size, file.checksum.decode()) for file in files])

    def feature_digest(self, rows: np.ndarray) -> str:
        """Identifies their features. Systems share them, and they may be gigabytes, so it is remembered."""
        key = (stamp(self.path), hashlib.sha256(rows.tobytes()).digest())
        if key not in _feature_digests:
            contents = hashlib.sha256()
            for start in range(0, len(rows), ROWS_AT_ONCE):
                for features, count in zip(*self.read(rows[start : start + ROWS_AT_ONCE]), strict=True):
                    contents.update(count.tobytes() + features[:count].tobytes())
            _feature_digests[key] = contents.hexdigest()[:12]
        return _feature_digests[key]

    def regions(self, row: int) -> Regions:
        features, (count,) = self.read([row])
        small = {name: self.tables[name][row, :count] for name in ("boxes", "labels", "scores") if name in self.tables}
        return Regions(features[0, :count], **small)


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
