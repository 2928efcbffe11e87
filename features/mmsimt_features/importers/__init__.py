"""Published feature files in, a feature file out."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from mmsimt_common.errors import UserError
from mmsimt_common.progress import progress_bar
from mmsimt_features.importers.archive import list_for, read_archive
from mmsimt_features.importers.arrays import npy_layout, read_npy, read_npz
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
    layout, order, rows = _open(source, image_list, shards.folder / "member.npz", problems)
    with shards.locked(), progress_bar() as progress:
        task = progress.add_task(f"Reading {source.name}", total=len(order) or None)
        count = 0
        try:
            for chunk in _chunks(rows):
                regions, width = max(len(row.regions.features) for row in chunk), chunk[0].regions.features.shape[1]
                record = DetectorRecord(IMPORTED + layout, "unknown", {}, width)
                if count == 0:
                    shards.require(record)
                    shards.discard()  # what a killed import left: its source was never read to the end
                    earlier = FeatureStore(out) if out.exists() else None
                    first = record
                count += len(chunk)
                if record != first:
                    raise UserError(f"{source} holds features of width {first.width} and of width {width}")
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
) -> tuple[str, list[str], Iterator[Row]]:
    """The layout's name, the listed images, and the rows."""
    name = source.name.lower()
    if ".tar" in name or name.endswith((".tgz", ".tbz2")):
        if image_list is None or not image_list.is_dir():
            raise UserError(f"{source} holds several splits: give --list the folder with train.txt, val.txt and so on")
        return "bottom-up-npz", [], read_archive(source, image_list, scratch)
    if image_list and image_list.is_dir():
        image_list = list_for(source.name, image_list)
    names = read_names(image_list) if image_list else None
    if ".tsv" in name:  # the published parts end in .tsv.0, .tsv.1
        return "bottom-up-tsv", names or [], read_tsv(source, names, problems)
    if not name.endswith((".npz", ".npy")):
        raise UserError(f"Cannot import {source}: expected .npz, .npy, .tsv, .tsv.gz, or a .tar archive of .npz files")
    if names is None:
        raise UserError(f"The rows of {source} have no names: give --list the split's image list")
    if name.endswith(".npz"):
        return "bottom-up-npz", names, read_npz(source, names, str(source))
    return npy_layout(source, len(names)), names, read_npy(source, names)


def _chunks(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Rows of one width, about SHARD_BYTES at a time. Of a repeated name, the first row counts."""
    seen: set[str] = set()
    chunk: list[Row] = []
    size = 0
    for row in rows:
        if row.name in seen:
            continue
        seen.add(row.name)
        features = row.regions.features
        if chunk and (size >= SHARD_BYTES or features.shape[1] != chunk[0].regions.features.shape[1]):
            yield chunk
            chunk, size = [], 0
        chunk.append(row)
        size += features.nbytes
    if chunk:
        yield chunk


def _require_same(earlier: FeatureStore, chunk: list[Row], source: Path) -> None:
    for row, place in zip(chunk, earlier.rows(row.name for row in chunk), strict=True):
        if place >= 0 and not np.array_equal(earlier.regions(place).features, to_half(row.regions.features, row.name)):
            raise UserError(
                f"{earlier.path} already holds {row.name}, with other features than {source} gives it. "
                "Check --list, or choose another --out."
            )
