"""The images that --image, or --features with --image-list, give to the lines of a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.testset import StoredImages
from mmsimt_common.errors import UserError
from mmsimt_common.lines import read_lines
from mmsimt_features.store import FeatureStore


@dataclass
class Images:
    """One image for every line, a list of stored ones, or neither."""

    shared: np.ndarray | None = None
    stored: StoredImages | None = None
    listing: Path | None = None

    def of_lines(self, start: int, count: int) -> Sequence[Any] | None:
        if self.stored is None:
            return None if self.shared is None else [self.shared] * count
        if start + count > len(self.stored):
            raise UserError(f"{self.listing} has {len(self.stored):,} lines, and the input has more")
        return self.stored[start : start + count]

    def of_line(self, line: int) -> Any:
        return (self.of_lines(line, 1) or [None])[0]

    def check_count(self, lines: int, name: object) -> None:
        """Blank lines may end the list."""
        if self.stored is not None and (lines > len(self.stored) or (self.stored.rows[lines:] >= 0).any()):
            raise UserError(f"{self.listing} has {len(self.stored):,} lines, but {name} has {lines:,}")


def load_images(translator: Translator, features: Path | None, listing: Path | None, picture: Path | None) -> Images:
    if (features is None) != (listing is None) or (features and picture):
        raise UserError("Give --features together with --image-list, or else --image")
    translator = translator.seeing
    card = translator.model.card
    if features is None or listing is None:
        if picture is None and card.model.needs_image:
            raise UserError("This model needs an image: give --image, or --features and --image-list")
        return Images(shared=translator.regions(picture))
    if card.detector is None:
        raise UserError("This model was trained on text alone, and cannot use --features")
    store = FeatureStore(features)
    translator.model.check_detector(store.detector, features)
    names = list(read_lines(listing))
    rows = store.rows(names)
    for number, (name, row) in enumerate(zip(names, rows, strict=True), 1):
        if name and row < 0:
            hint = "" if card.model.needs_image else " Leave the line blank to translate without an image."
            raise UserError(f"{listing}, line {number}: {features} has no image {name!r}.{hint}")
    return Images(stored=StoredImages(store, rows), listing=listing)
