"""A system's text and images: fetched, extracted and joined."""

import hashlib
import logging
from functools import cached_property
from pathlib import Path

import numpy as np

from mmsimt.config.schema import DataConfig, Split, System
from mmsimt.data import downloads, shapes
from mmsimt.data.corpus import Files, mask_source, read_rows, split_files
from mmsimt.evaluation.testset import StoredImages, TestSet
from mmsimt_features.detectors import DEFAULT_DETECTOR
from mmsimt_features.errors import UserError
from mmsimt_features.extract import extract_features
from mmsimt_features.lines import read_lines
from mmsimt_features.names import locate_images
from mmsimt_features.store import FeatureStore
from mmsimt_features.team import Team

log = logging.getLogger(__name__)


class Inputs:
    def __init__(self, system: System, out: Path, team: Team, device: str) -> None:
        self.system, self.out, self.team, self.device = system, out, team, device
        with team.leader_first():
            self.data = _locate(system.data, out)
        for name in _file_names(self.data):
            if not self.data.path(name).is_file():
                raise UserError(f"There is no file {self.data.path(name)}. Check data.root and the names under data.")

    @property
    def train(self) -> list[Files]:
        return split_files(self.data, self.data.train)

    @cached_property
    def features(self) -> FeatureStore | None:
        config = self.system.features
        if not self.system.uses_features:
            return None
        if config.file:
            return FeatureStore(config.file.expanduser())
        folder = config.images.expanduser() if config.images else self.data.path("images")
        lists = [self.data.path(name) for split in _splits(self.data) for name in split.images]
        names = list(dict.fromkeys(name for path in lists for name in read_lines(path) if name))
        if self.data.only_with_images or not self.system.model.needs_image:
            names = _present(folder, names)
        settings = hashlib.sha256(config.model_dump_json().encode()).hexdigest()[:8]
        path = self.out / "features" / f"{settings}.h5"
        detector = config.detector or DEFAULT_DETECTOR
        extract_features(folder, path, names, detector, config.size, config.regions, self.device, team=self.team)
        return FeatureStore(path)

    def join_images(self, names: list[str], split: Split) -> tuple[np.ndarray, np.ndarray]:
        """The places of the sentences to keep, and every sentence's row of the feature file."""
        assert self.features is not None
        rows = self.features.rows(names)
        found = np.flatnonzero(rows >= 0)
        listed = self.data.path(split.images[0])
        if not len(found):
            raise UserError(f"{self.features.path} has none of the images that {listed} lists")
        if len(found) < len(rows) and self.system.model.needs_image and not self.data.only_with_images:
            raise UserError(
                f"{self.features.path} lacks {len(rows) - len(found):,} of the images that {listed} lists, such as "
                f"{names[rows.argmin()]!r}. Set data.only_with_images=true to leave their sentences out, or "
                "model.image_dropout=0.5 to make the image optional."
            )
        return found if self.data.only_with_images else np.arange(len(rows)), rows

    def test_set(self, split: Split) -> TestSet:
        rows = list(read_rows(split_files(self.data, split)))
        if not rows:
            raise UserError(f"{self.data.path(split.source[0])} is empty")
        images = None
        if self.features is not None:
            kept, image_rows = self.join_images([image for _, _, image in rows], split)
            rows = [rows[place] for place in kept]
            images = StoredImages(self.features, image_rows[kept]) if self.system.model.fusion != "none" else None
        sources = [" ".join(mask_source(source.split(), self.data)) for source, _, _ in rows]
        return TestSet(sources, [reference for _, reference, _ in rows], images, self.data.tokenized)


def _locate(data: DataConfig, out: Path) -> DataConfig:
    if data.root is not None or data.corpus is None:
        return data
    if data.corpus == "shapes":
        return data.model_copy(update={"root": shapes.draw_corpus(out / "shapes")})
    return data.model_copy(update={"root": downloads.fetch(data.corpus, files=map(data.relative, _file_names(data)))})


def _splits(data: DataConfig) -> list[Split]:
    return [split for split in (data.train, data.valid, data.test) if split]


def _file_names(data: DataConfig) -> list[str]:
    names = [name for split in _splits(data) for name in (*split.source, *split.target, *split.images)]
    return [*names, data.cased] if data.cased else names


def _present(folder: Path, names: list[str]) -> list[str]:
    files = locate_images(folder, names)
    present = [name for name, path in files.items() if path.exists()]
    if len(present) < len(files):
        log.info("%s has %s of the %s listed images", folder, f"{len(present):,}", f"{len(files):,}")
    return present
