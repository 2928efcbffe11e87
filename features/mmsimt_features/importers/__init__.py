"""Published feature files in, a feature file out."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from mmsimt_common.errors import UserError
from mmsimt_common.progress import progress_bar
from mmsimt_features.importers.archive import list_for, read_archive
from mmsimt_features.importers.arrays import read_arrays
from mmsimt_features.importers.tsv import read_tsv
from mmsimt_features.names import read_names
from mmsimt_features.record import IMPORTED, DetectorRecord
from mmsimt_features.shards import Shards
from mmsimt_features.store import FeatureStore
from mmsimt_features.writer import Header, Row, to_half

SHARD_BYTES = 64 << 20
MAX_PROBLEMS_SHOWN = 50


def import_features(source: Path, out: Path, image_list: Path | None = None) -> None:
    """Adds the images of `source` to `out`. `image_list` is a list, or a folder with a list for each split."""
    if not source.is_file():
        raise UserError(f"There is no file {source}")
    shards = Shards(out)
    problems: list[str] = []
    order, rows = _open(source, image_list, shards.folder / "member.npz", problems)
    with shards.locked(), progress_bar() as progress:
        task = progress.add_task(f"Reading {source.name}", total=len(order) or None)
        count = 0
        try:
            for layout, chunk in _chunks(rows):
                regions, width = max(len(row.regions.features) for row in chunk), chunk[0].regions.features.shape[1]
                record = DetectorRecord(IMPORTED + layout, "unknown", {}, width)
                if count == 0:
                    shards.require(record)
                    shards.discard()  # what a killed import left: its source was never read to the end
                    earlier = FeatureStore(out) if out.exists() else None
                    first = record
                count += len(chunk)
                if record != first:
                    kinds = (f"width {each.width} ({each.name.removeprefix(IMPORTED)})" for each in (first, record))
                    raise UserError(f"{source} holds features of {' and of '.join(kinds)}")
                if earlier:
                    _require_same(earlier, chunk, source)
                shards.add(Header(record, regions), [row.name for row in chunk], chunk)
                progress.update(task, completed=count)
        except BaseException:
            if count:
                shards.discard()  # a zip file's checksum fails only at its end
            raise
        progress.stop()
        if count:
            shards.join([*(earlier.ids if earlier else ()), *order])
    if problems or not count:
        kept = f"{count:,} others are in {out}" if count else f"Nothing in {source} could be imported"
        left_out = f"Left out: {len(problems):,}. " if problems else ""
        raise UserError("\n".join([*problems[:MAX_PROBLEMS_SHOWN], f"{left_out}{kept}."]))


def _open(
    source: Path, image_list: Path | None, scratch: Path, problems: list[str]
) -> tuple[list[str], Iterator[tuple[str, Row]]]:
    """The listed images, and each row with its layout's name."""
    name = source.name.lower()
    if re.search(r"\.tar\b", name) or name.endswith((".tgz", ".tbz2")):
        if image_list is None or not image_list.is_dir():
            raise UserError(f"{source} holds several splits: give --list the folder with train.txt, val.txt and so on")
        return [], read_archive(source, image_list, scratch)
    if image_list and image_list.is_dir():
        image_list = list_for(source.name, image_list)
    names = read_names(image_list) if image_list else None
    if ".tsv" in name:  # the published parts end in .tsv.0, .tsv.1
        return names or [], (("bottom-up-tsv", row) for row in read_tsv(source, names, problems))
    if not name.endswith((".npz", ".npy")):
        raise UserError(
            f"Cannot import {source}: expected .npz, .npy, .tsv, .tsv.gz, or a .tar archive of .npz or .npy files"
        )
    if names is None:
        raise UserError(f"The rows of {source} have no names: give --list the split's image list")
    return names, read_arrays(source, names, name, str(source))


def _chunks(rows: Iterable[tuple[str, Row]]) -> Iterator[tuple[str, list[Row]]]:
    """Rows of one layout and width, about SHARD_BYTES at a time. Of a repeated name, the first row counts."""
    seen: set[str] = set()
    for (layout, _), alike in itertools.groupby(rows, lambda each: (each[0], each[1].regions.features.shape[1])):
        chunk: list[Row] = []
        size = 0
        for _, row in alike:
            if row.name in seen:
                continue
            seen.add(row.name)
            if size >= SHARD_BYTES:
                yield layout, chunk
                chunk, size = [], 0
            chunk.append(row)
            size += row.regions.features.nbytes
        if chunk:
            yield layout, chunk


def _require_same(earlier: FeatureStore, chunk: list[Row], source: Path) -> None:
    for row, place in zip(chunk, earlier.rows(row.name for row in chunk), strict=True):
        if place >= 0 and not np.array_equal(earlier.regions(place).features, to_half(row.regions.features, row.name)):
            raise UserError(
                f"{earlier.path} already holds {row.name}, with other features than {source} gives it. "
                "Check --list, or choose another --out."
            )
