"""A system's text and images: fetched, extracted and joined."""

import hashlib
import itertools
import logging
from functools import cached_property
from pathlib import Path

import numpy as np

from mmsimt.config.schema import DataConfig, Split, System
from mmsimt.data import downloads, shapes
from mmsimt.data.corpus import mask_source, read_rows, split_files
from mmsimt.data.forms import LINES_LOOKED_AT, Form, describe, form_of
from mmsimt.data.words import lacks_spaces, source_words
from mmsimt.evaluation.testset import StoredImages, TestSet
from mmsimt_features.detectors import DEFAULT_DETECTOR
from mmsimt_features.errors import UserError
from mmsimt_features.extract import extract_features
from mmsimt_features.files import digest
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
        self.pairs = self.data.each_pair()
        self._absent: set[str] = set()  # from the folder of pictures, whatever was once extracted
        for path in [*map(self.data.path, _file_names(self.data)), *self.training_files().values()]:
            if not path.is_file():
                raise UserError(f"There is no file {path}. Check data.root and the names under data.")

    def training_files(self) -> dict[str, Path]:
        """All the text that a model depends on, by its name under the root."""
        data, reverse = self.data, self.system.training.back_translation
        names = [name for split in (data.train, data.valid) for name in (*split.source, *split.target, *split.images)]
        names += [*filter(None, [data.cased]), *(reverse.text if reverse else ())]
        return {each.relative(name): each.path(name) for each in self.pairs for name in names}

    def training_pictures(self) -> str:
        """A digest of the training and validation pictures, and of the detector."""
        if (store := self.features) is None:
            return "none"
        rows = self.rows(self._listed([self.data.train, self.data.valid]))
        # Features that are extracted again may differ in their last bits, but the pictures do not.
        contents = store.feature_digest(rows) if self.system.features.file else store.image_digest(rows)
        return digest([vars(store.detector.without_precision()), contents])

    @cached_property
    def unspaced(self) -> set[str]:
        """The languages whose training text has no spaces between its words."""
        sides = [(each, each.source, each.train.source) for each in self.pairs]
        sides += [(each, each.target, each.train.target) for each in self.pairs]
        starts = {
            code: itertools.islice(read_lines(data.path(names[0])), LINES_LOOKED_AT) for data, code, names in sides
        }
        return {code for code, lines in starts.items() if lacks_spaces(lines)}

    def check_form(self, strictly: bool) -> None:
        """Refuses files in two forms and, if `strictly`, in another than `data.tokenized` says."""
        sides = [
            each.path(name) for each in self.pairs for split in _splits(each) for name in (*split.source, *split.target)
        ]
        forms = {form: path for path in reversed(sides) if (form := form_of(read_lines(path), path))}
        wrong: Form = "raw" if self.data.tokenized else "tokenized"
        if wrong in forms and (strictly or len(forms) > 1):
            raise UserError(
                f"{forms[wrong]} is {describe(wrong)}, but data.tokenized is {str(self.data.tokenized).lower()}. "
                "Change that, or give every file in the other form."
            )

    @cached_property
    def features(self) -> FeatureStore | None:
        config = self.system.features
        if not self.system.uses_features:
            return None
        if config.file:
            return FeatureStore(config.file.expanduser())
        folder = config.images.expanduser() if config.images else self.data.path("images")
        names = self._listed(_splits(self.data))
        if self.data.only_with_images or not self.system.model.needs_image:
            self._absent = {name for name, path in locate_images(folder, names).items() if not path.exists()}
            if self._absent:
                log.info(
                    "%s has %s of the %s listed images",
                    folder,
                    f"{len(names) - len(self._absent):,}",
                    f"{len(names):,}",
                )
        settings = hashlib.sha256(config.model_dump_json().encode()).hexdigest()[:8]
        path = self.out / "features" / f"{settings}.h5"
        present, detector = [name for name in names if name not in self._absent], config.detector or DEFAULT_DETECTOR
        extract_features(
            folder, path, present, detector, config.size, config.regions, self.device, team=self.team, refresh=True
        )
        return FeatureStore(path)

    def rows(self, names: list[str]) -> np.ndarray:
        """Each picture's row of the feature file, or -1."""
        assert self.features is not None
        return np.where([name in self._absent for name in names], -1, self.features.rows(names))

    def join_images(self, names: list[str], listed: Path) -> tuple[np.ndarray, np.ndarray]:
        """The places of the sentences to keep, and every sentence's row of the feature file."""
        assert self.features is not None
        rows = self.rows(names)
        found = np.flatnonzero(rows >= 0)
        if not len(found):
            raise UserError(f"{self.features.path} has none of the images that {listed} lists")
        if len(found) < len(rows) and self.system.model.needs_image and not self.data.only_with_images:
            raise UserError(
                f"{self.features.path} lacks {len(rows) - len(found):,} of the images that {listed} lists, such as "
                f"{names[rows.argmin()]!r}. Set data.only_with_images=true to leave their sentences out, or "
                "model.image_dropout=0.5 to make the image optional."
            )
        return found if self.data.only_with_images else np.arange(len(rows)), rows

    def test_sets(self, split: Split) -> dict[str, TestSet]:
        """For each language pair."""
        return {data.pair: self._test_set(data, split) for data in self.pairs}

    def _test_set(self, data: DataConfig, split: Split) -> TestSet:
        rows = list(read_rows(split_files(data, split)))
        if not rows:
            raise UserError(f"{data.path(split.source[0])} is empty")
        images = None
        if self.features is not None:
            kept, image_rows = self.join_images([image for _, _, image in rows], data.path(split.images[0]))
            rows = [rows[place] for place in kept]
            images = StoredImages(self.features, image_rows[kept]) if self.system.model.fusion != "none" else None
        characters = data.source in self.unspaced and bool(data.mask_words or data.mask_last)
        sources = [" ".join(mask_source(source_words(source, characters), data)) for source, _, _ in rows]
        test_set = TestSet(sources, [reference for _, reference, _ in rows], images, data.tokenized)
        return test_set.scored_with(data.bleu_tokenizer)

    def _listed(self, splits: list[Split]) -> list[str]:
        lists = dict.fromkeys(data.path(name) for data in self.pairs for split in splits for name in split.images)
        return list(dict.fromkeys(name for path in lists for name in read_lines(path) if name))


def looks_tokenized(data: DataConfig) -> bool:
    """Judged by the first training files, if they are at hand."""
    first = data.each_pair()[0]
    paths = [first.path(names[0]) for names in (data.train.source, data.train.target)]
    forms = {form_of(read_lines(path), path) if path.is_file() else None for path in paths}
    return "tokenized" in forms and "raw" not in forms


def _locate(data: DataConfig, out: Path) -> DataConfig:
    if data.root is not None or data.corpus is None:
        return data
    if data.corpus == "shapes":
        return data.model_copy(update={"root": shapes.draw_corpus(out / "shapes")})
    return data.model_copy(update={"root": downloads.fetch(data.corpus, files=_file_names(data))})


def _splits(data: DataConfig) -> list[Split]:
    return [split for split in (data.train, data.valid, data.test) if split]


def _file_names(data: DataConfig) -> list[str]:
    names = [name for split in _splits(data) for name in (*split.source, *split.target, *split.images)]
    names += [data.cased] if data.cased else []
    return list(dict.fromkeys(each.relative(name) for each in data.each_pair() for name in names))
