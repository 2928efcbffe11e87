"""Bottom-up attention's TSV, in its own six columns or LXMERT's ten."""

from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmsimt_common.lines import read_raw_lines
from mmsimt_features.names import file_name, image_id
from mmsimt_features.store import Regions
from mmsimt_features.writer import Row, to_half

MAX_LINE_BYTES = 32 << 20
COLUMNS = {
    6: ("id", "width", "height", "count", "boxes", "features"),
    10: ("id", "height", "width", "labels", "scores", "attributes", "attribute_scores", "count", "boxes", "features"),
}


def read_tsv(path: Path, names: list[str] | None, problems: list[str]) -> Iterator[Row]:
    """Each image's first sound row, under its listed name. Images that have none are added to `problems`."""
    listed = defaultdict(list)
    for name in dict.fromkeys(names or ()):
        listed[image_id(name)].append(name)
    done: set[str] = set()
    broken: dict[str, str] = {}
    width = None
    for number, line in enumerate(read_raw_lines(path, MAX_LINE_BYTES), 1):
        fields = [field.strip() for field in line.strip().split("\t")]
        key = image_id(fields[0])
        if not line.strip() or key in done or (names and key not in listed):
            continue
        try:
            regions = _parse(fields, width)
        except ValueError as error:
            broken.setdefault(key, f"{path}, line {number}: {error}")
            continue
        done.add(key)
        width = regions.features.shape[1]
        yield from (Row(name, regions) for name in listed.get(key, [file_name(fields[0])]))
    problems += [message for key, message in broken.items() if key not in done]
    problems += [f"{path} has no row for {listed[key][0]}" for key in listed if key not in done and key not in broken]


def _parse(fields: list[str], width: int | None) -> Regions:
    if len(fields) not in COLUMNS:
        raise ValueError(f"{len(fields)} tab-separated columns, not 6 or 10")
    row = dict(zip(COLUMNS[len(fields)], fields, strict=True))
    count, size = int(row["count"]), np.array([float(row["width"]), float(row["height"])] * 2)
    if count < 1 or not (size > 0).all():
        raise ValueError("the image's size and its number of boxes must be above 0")

    def array(column: str, dtype: str, each: int | None) -> np.ndarray:
        text = row[column].removeprefix("b'").removesuffix("'")  # as Python 3 writes the original script's bytes
        values = np.frombuffer(b64decode(text, validate=True), dtype)
        if not values.size or values.size != count * (each or values.size // count):
            raise ValueError(f"{values.size:,} numbers in the {column} do not fit {count} boxes")
        return values.reshape(count, -1)

    features = to_half(array("features", "<f4", width), fields[0])
    boxes = (array("boxes", "<f4", 4) / size).clip(0, 1)
    if "labels" not in row:
        return Regions(features, boxes)
    return Regions(features, boxes, array("labels", "<i8", 1)[:, 0], array("scores", "<f4", 1)[:, 0])
