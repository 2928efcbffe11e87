"""`mmsimt data split`: from a user's parallel files to training, validation and test sets, with a config for them."""

import heapq
import itertools
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from mmsimt.config.schema import parse_pair
from mmsimt.data.corpus import Files, read_rows
from mmsimt.data.forms import LINES_LOOKED_AT, form_of
from mmsimt.data.tables import read_table
from mmsimt.data.words import is_unspaced, lacks_spaces
from mmsimt_common.errors import UserError
from mmsimt_common.files import filling, replacing, write_text
from mmsimt_features.names import file_name

SPLITS = ("train", "valid", "test")
HELD_OUT = 1000  # pictures, or sentences without one, in each of valid and test
LARGEST_SHARE = 0.1


class Text(NamedTuple):
    name: Path
    rows: Callable[[], Iterator[tuple[str, ...]]]  # source, target and picture name, from the start at each call


def open_corpus(
    source: Path, target: Path | None, pair: str, columns: str | None, image_list: Path | None, pictures: Path | None
) -> Text:
    """Two files and perhaps an image list, or one file with columns."""
    if pictures and not pictures.is_dir():
        raise UserError(f"There is no folder {pictures}")
    if target is None:
        names = [name.strip() for name in columns.split(",")] if columns else []
        if image_list or len(names) not in ((0, 2, 3) if pictures else (0, 2)):
            raise UserError("With one file, give --columns SOURCE,TARGET, or SOURCE,TARGET,PICTURE with --images")
        return Text(source, lambda: read_table(source, _languages(pair), names, pictures is not None))
    if columns:
        raise UserError("--columns is for a corpus in one file")
    if (image_list is None) != (pictures is None):
        raise UserError("Give --images together with --image-list, which names each sentence's picture")
    if source.exists() and target.exists() and source.samefile(target):
        raise UserError(f"{source} is named twice. If it holds both languages, name it once.")
    return Text(source, lambda: read_rows([Files(source, target, image_list)]))


def split_corpus(text: Text, pair: str, pictures: Path | None, out: Path) -> Counter[str]:
    """Writes the three splits and `config.yaml` into `out`, and returns the splits' sizes."""
    languages = _languages(pair)
    held_out = _hold_out(text.rows(), text.name)
    forms = {form_of((row[side] for row in text.rows()), text.name) for side in (0, 1)}
    if {"raw", "tokenized"} <= forms:
        raise UserError(f"{text.name}: one language is ordinary text, and the other is lower-cased and tokenised")
    start = list(itertools.islice(text.rows(), LINES_LOOKED_AT))
    named = [is_unspaced(code) for code in languages]
    found = [lacks_spaces(row[side] for row in start) for side in (0, 1)]
    if found[0] != found[1] and named == found[::-1]:
        raise UserError(f"{text.name}: the scripts show that the two languages stand the other way round from --pair")
    columns = [*languages, "images"] if pictures else languages
    sizes = Counter(dict.fromkeys(SPLITS, 0))
    with filling(out, last="config.yaml") as staging, ExitStack() as stack:

        def create(name: str) -> Any:
            partial = stack.enter_context(replacing(staging / name))
            return stack.enter_context(partial.open("w", encoding="utf-8", newline="\n"))

        writers = {split: [create(f"{split}.{column}") for column in columns] for split in SPLITS}
        for row in text.rows():
            split = held_out.get(_group(row), "train") if row[0] and row[1] else "train"  # training drops and counts it
            sizes[split] += 1
            for writer, cell in zip(writers[split], row, strict=False):
                writer.write(cell + "\n")
        write_text(staging / "config.yaml", _config(languages, "tokenized" in forms, pictures))
    return sizes


def _languages(pair: str) -> list[str]:
    try:
        languages = [code if "-" in code else code.lower() for code in parse_pair(pair)]
    except UserError:
        languages = []
    if len({*map(str.lower, languages), "images"}) < 3:
        raise UserError(f"--pair must name two different languages, as in en-nl or en-zh-CN, not {pair!r}")
    return languages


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


def _config(languages: list[str], tokenized: bool, pictures: Path | None) -> str:
    data: dict[str, Any] = {"root": "{config}", "source": languages[0], "target": languages[1]}
    data |= {"tokenized": True} if tokenized else {}
    systems: dict[str, Any] = {"translator": {"training": {"rewrites": "everyday"}}}
    config: dict[str, Any] = {"base": "configs/own.yaml", "data": data}
    if pictures:
        config |= {"base": "configs/own-pictures.yaml", "features": {"images": str(pictures.resolve())}}
    return yaml.safe_dump(config | {"systems": systems}, sort_keys=False, allow_unicode=True)
