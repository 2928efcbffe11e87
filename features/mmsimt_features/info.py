"""Shows what a feature file holds: a summary, and pictures with their boxes."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps, PngImagePlugin

from mmsimt_common.errors import UserError
from mmsimt_common.files import DRAWN_BY, check_drawing, replacing
from mmsimt_features.images import open_image
from mmsimt_features.names import locate_images
from mmsimt_features.store import FeatureStore

CELL, COLUMNS, MAX_DRAWN = 512, 3, 60
COLOURS = ("yellow", "cyan", "lime", "orange", "violet", "white")


def summarise(store: FeatureStore) -> dict[str, Any]:
    summary = {
        "images": len(store.ids),
        "regions": {
            "fewest": int(store.counts.min()),
            "mean": round(float(store.counts.mean()), 1),
            "most": int(store.counts.max()),
        },
        "detector": asdict(store.detector),
        "megabytes": round(store.path.stat().st_size / 1e6, 1),
        "first_ids": store.ids[:3],
    }
    if "labels" in store.tables:
        labels, counts = np.unique(store.tables["labels"][store.counts > 0, 0], return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:8]
        summary["commonest_first_labels"] = {_class_name(store, labels[at]): int(counts[at]) for at in commonest}
    return summary


def draw(store: FeatureStore, images: Path, names: Sequence[str], out: Path, top: int) -> None:
    """One PNG sheet of the named images, each with its first `top` regions."""
    if len(names) > MAX_DRAWN:
        raise UserError(f"At most {MAX_DRAWN} images can be drawn at once, not {len(names)}")
    if out.suffix.lower() != ".png":
        raise UserError(f"--out {out}: the name must end in .png")
    paths = locate_images(images, names)
    check_drawing(out, *paths.values())
    sheet = Image.new("RGB", (CELL * min(COLUMNS, len(names)), CELL * -(-len(names) // COLUMNS)))
    for index, (name, row) in enumerate(zip(names, store.rows(names), strict=True)):
        if row < 0:
            raise UserError(f"{store.path} has no image {name!r}")
        picture = ImageOps.contain(open_image(paths[name]), (CELL, CELL))
        _draw_regions(picture, store, row, top)
        sheet.paste(picture, (CELL * (index % COLUMNS), CELL * (index // COLUMNS)))
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Software", DRAWN_BY)
    with replacing(out) as partial:
        sheet.save(partial, "PNG", pnginfo=notes)


def _draw_regions(picture: Image.Image, store: FeatureStore, row: int, top: int) -> None:
    regions = store.regions(row)
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(14)
    for index in reversed(range(min(top, len(regions.boxes)))):  # the best last, so that it lies on top
        colour = COLOURS[index % len(COLOURS)]
        corners = np.sort(regions.boxes[index].reshape(2, 2), axis=0) * (picture.width - 1, picture.height - 1)
        pen.rectangle(corners.ravel().tolist(), outline=colour, width=2)
        label = "" if regions.labels is None else _class_name(store, regions.labels[index])
        score = "" if regions.scores is None else f" {regions.scores[index]:.2f}"
        pen.text(tuple(corners[0] + 3), label + score, colour, font, stroke_width=2, stroke_fill="black")


def _class_name(store: FeatureStore, label: int) -> str:
    return store.classes[label] if 0 <= label < len(store.classes) else f"class {label}"
