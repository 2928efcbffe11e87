"""`mmsimt data split`: from a user's parallel files to training, validation and test sets, with a config for them."""

import heapq
import re
import zlib
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml

from mmsimt.data.corpus import Files, read_rows
from mmsimt_features.errors import UserError
from mmsimt_features.files import replacing, write_text
from mmsimt_features.names import file_name

SPLITS = ("train", "valid", "test")
HELD_OUT = 1000  # pictures, or sentences without one, in each of valid and test
LARGEST_SHARE = 0.1


def split_corpus(files: Files, pair: str, pictures: Path | None, out: Path) -> Counter[str]:
    """Writes the three splits and `config.yaml` into `out`, and returns the splits' sizes."""
    languages = re.fullmatch(r"([A-Za-z]\w*)-([A-Za-z]\w*)", pair, re.ASCII)
    if not languages or len(suffixes := dict.fromkeys([*map(str.lower, languages.groups()), "images"])) < 3:
        raise UserError(f"--pair must name two different languages, as in en-nl, not {pair!r}")
    if (files.images is None) != (pictures is None):
        raise UserError("Give --images together with --image-list, which names each sentence's picture")
    if pictures and not pictures.is_dir():
        raise UserError(f"There is no folder {pictures}")
    if out.exists() and any(out.iterdir()):
        raise UserError(f"{out} is not empty")
    held_out = _hold_out(read_rows([files]), files.source)
    columns = list(suffixes)[: 3 if pictures else 2]
    sizes = Counter(dict.fromkeys(SPLITS, 0))
    with ExitStack() as stack:

        def create(name: str) -> Any:
            partial = stack.enter_context(replacing(out / name))
            return stack.enter_context(partial.open("w", encoding="utf-8", newline="\n"))

        writers = {split: [create(f"{split}.{column}") for column in columns] for split in SPLITS}
        for row in read_rows([files]):
            split = held_out.get(_group(row), "train") if row[0] and row[1] else "train"  # training drops and counts it
            sizes[split] += 1
            for writer, text in zip(writers[split], row, strict=False):
                writer.write(text + "\n")
    write_text(out / "config.yaml", _config(columns[0], columns[1], pictures, out))
    return sizes


def _group(row: tuple[str, ...]) -> int:
    """The captions of one picture, or the copies of a sentence that has none, stay in one split."""
    source, _, image = row
    return zlib.crc32((file_name(image) if image else source.lower()).encode())


def _hold_out(rows: Iterable[tuple[str, ...]], name: Path) -> dict[int, str]:
    groups = {_group(row) for row in rows if row[0] and row[1]}
    count = min(HELD_OUT, int(LARGEST_SHARE * len(groups)))
    if not count:
        raise UserError(f"{name} has {len(groups)} different sentences or pictures, too few to hold any out")
    return {group: SPLITS[1 + place % 2] for place, group in enumerate(heapq.nsmallest(2 * count, groups))}


def _config(source: str, target: str, pictures: Path | None, out: Path) -> str:
    data: dict[str, Any] = {"root": str(out.resolve()), "source": source, "target": target}
    config: dict[str, Any] = {"base": "configs/own.yaml", "data": data}
    if pictures:
        data |= {split: {"images": f"{split}.images"} for split in SPLITS}
        config |= {"features": {"images": str(pictures.resolve())}, "model": {"fusion": "concat", "image_dropout": 0.3}}
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
