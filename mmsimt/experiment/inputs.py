"""A system's text and images: fetched, extracted and joined."""

import hashlib
import itertools
import logging
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from mmsimt.config.schema import DataConfig, FurtherSplit, Split, SystemConfig
from mmsimt.data import downloads, shapes
from mmsimt.data.corpus import mask_source, read_rows, split_files
from mmsimt.data.forms import LINES_LOOKED_AT, Form, describe, form_of
from mmsimt.data.words import lacks_spaces, source_words
from mmsimt.evaluation.testset import StoredImages, TestSet
from mmsimt_common.errors import UserError
from mmsimt_common.files import digest
from mmsimt_common.lines import read_lines
from mmsimt_common.processes import Team
from mmsimt_common.source import class_digest
from mmsimt_features.detectors.spec import DEFAULT_DETECTOR, DETECTORS, Spec
from mmsimt_features.extract import extract_features
from mmsimt_features.names import locate_images
from mmsimt_features.store import FeatureStore

log = logging.getLogger(__name__)


class Inputs:
    def __init__(self, system: SystemConfig, out: Path, team: Team, device: str, plugins: frozenset[str]) -> None:
        self.system, self.out, self.team, self.device, self.plugins = system, out, team, device, plugins
        with team.leader_first():
            self.data = _locate(system.data, out)
        self.pairs = self.data.each_pair()
        self._absent: dict[Path, set[str]] = {}  # for each feature file, what the folder lacks now
        check_files(system.model_copy(update={"data": self.data}))

    def training_files(self) -> dict[str, Path]:
        """All the text that a model depends on, by its name under the root."""
        names = _file_names(self.data, [self.data.train, self.data.valid], _monolingual(self.system))
        return {name: self.data.path(name) for name in names}

    def detector_code(self) -> dict[str, str]:
        """A digest of the plug-in that extracts its features, if one does."""
        config = self.system.features
        kind = Spec.parse(config.detector or DEFAULT_DETECTOR).kind
        if not self.system.uses_features or config.file or kind in DETECTORS.built_in:
            return {}
        return {DETECTORS.path_of(kind): class_digest(DETECTORS.find(kind))}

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
        files = [(each, split) for split in self.data.splits.values() for each in self.data.pairs_of(split)]
        sides = [each.path(name) for each, split in files for name in (*split.source, *split.target)]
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
        return self._extract(folder, [split for split in self.data.splits.values() if not _own_pictures(split)])

    def rows(self, names: list[str], store: FeatureStore | None = None) -> np.ndarray:
        """Each picture's row of the feature file, or -1."""
        store = store or self.features
        assert store is not None
        absent = self._absent.get(store.path, ())
        return np.where([name in absent for name in names], -1, store.rows(names))

    def join_images(self, names: list[str], listed: Path, store: FeatureStore) -> tuple[np.ndarray, np.ndarray]:
        """The places of the sentences to keep, and every sentence's row of the feature file."""
        rows = self.rows(names, store)
        found = np.flatnonzero(rows >= 0)
        if not len(found):
            raise UserError(f"{store.path} has none of the images that {listed} lists")
        if len(found) < len(rows) and self.system.model.needs_image and not self.data.only_with_images:
            raise UserError(
                f"{store.path} lacks {len(rows) - len(found):,} of the images that {listed} lists, such as "
                f"{names[rows.argmin()]!r}. Set data.only_with_images=true to leave their sentences out, or "
                "model.image_dropout=0.5 to make the image optional."
            )
        return found if self.data.only_with_images else np.arange(len(rows)), rows

    def test_sets(self, name: str) -> dict[str, TestSet]:
        """Of one split, for each language pair that it has."""
        return {data.pair: self._test_set(data, name) for data in self.data.pairs_of(self.data.splits[name])}

    def _test_set(self, data: DataConfig, name: str) -> TestSet:
        split = self.data.splits[name]
        rows = list(read_rows(split_files(data, split)))
        if not rows:
            raise UserError(f"{data.path(split.source[0])} is empty")
        images, names = None, [image for _, _, image in rows]
        if (store := self._features_of(name, names)) is not None:
            kept, image_rows = self.join_images(names, data.path(split.images[0]), store)
            rows = [rows[place] for place in kept]
            images = StoredImages(store, image_rows[kept]) if self.system.model.fusion != "none" else None
        characters = data.source in self.unspaced and bool(data.mask_words or data.mask_last)
        sources = [" ".join(mask_source(source_words(source, characters), data)) for source, _, _ in rows]
        test_set = TestSet(sources, [reference for _, reference, _ in rows], images, data.tokenized)
        return test_set.scored_with(data.bleu_tokenizer)

    def _features_of(self, name: str, images: list[str]) -> FeatureStore | None:
        """A further test set may have pictures of its own, or none if the model can do without."""
        split = self.data.splits[name]
        if self.features is None or not isinstance(split, FurtherSplit):
            return self.features
        if own := _own_pictures(split):
            return self._extract(own, [split]) if own.is_dir() else FeatureStore(own)
        if (self.rows(images) >= 0).any():
            return self.features
        if self.system.model.needs_image or self.data.only_with_images:
            raise UserError(f"data.test_sets.{name} needs `images`, and `pictures` to say where they are")
        if split.images:
            log.info("None of the pictures of %s is at hand, so it is scored without them", name)
        return None

    def _extract(self, folder: Path, splits: list[Split]) -> FeatureStore:
        config, names = self.system.features, self._listed(splits)
        settings = config.model_dump_json() + "".join(self.detector_code().values())
        settings += str(folder) if any(map(_own_pictures, splits)) else ""
        path = self.out / "features" / f"{hashlib.sha256(settings.encode()).hexdigest()[:8]}.h5"
        missing = {name for name, file in locate_images(folder, names).items() if not file.exists()}
        if self.system.model.needs_image and not self.data.only_with_images:
            # Extraction names each one that is missing, but a further test set's are left to `_features_of`.
            missing -= set(self._listed([split for split in splits if not isinstance(split, FurtherSplit)]))
        if missing and self._absent.get(path) != missing:
            log.info("%s has %s of the %s listed images", folder, f"{len(names) - len(missing):,}", f"{len(names):,}")
        self._absent[path] = missing
        present, detector = [name for name in names if name not in missing], config.detector or DEFAULT_DETECTOR
        extract_features(
            folder, path, present, detector, config.size, config.regions, self.device, team=self.team, refresh=True
        )
        return FeatureStore(path)

    def _listed(self, splits: list[Split]) -> list[str]:
        files = (data.path(name) for split in splits for data in self.data.pairs_of(split) for name in split.images)
        return list(dict.fromkeys(name for path in dict.fromkeys(files) for name in read_lines(path) if name))


def check_files(system: SystemConfig) -> None:
    data = system.data
    for path in map(data.path, _file_names(data, data.splits.values(), _monolingual(system))):
        if not path.is_file():
            raise UserError(f"There is no file {path}. Check data.root and the names under data.")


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
    return data.model_copy(update={"root": downloads.fetch(data.corpus, files=_file_names(data, data.splits.values()))})


def _own_pictures(split: Split) -> Path | None:
    return split.pictures.expanduser() if isinstance(split, FurtherSplit) and split.pictures else None


def _monolingual(system: SystemConfig) -> Sequence[str]:
    reverse = system.training.back_translation
    return reverse.text if reverse else ()


def _file_names(data: DataConfig, splits: Iterable[Split], more: Sequence[str] = ()) -> list[str]:
    """Under the root: those of the splits, `data.cased` and `more`, for each pair."""
    named = [(data.pairs_of(split), (*split.source, *split.target, *split.images)) for split in splits]
    named.append((data.each_pair(), (*filter(None, [data.cased]), *more)))
    return list(dict.fromkeys(each.relative(name) for pairs, names in named for each in pairs for name in names))
