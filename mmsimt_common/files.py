"""Writing files so that a crash or a full disk never leaves half of one, and telling whether one has changed."""

import functools
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmsimt_common.errors import UserError

DRAWN_BY = "Drawn by mmsimt"  # in the metadata of a picture that may be drawn again
_STAGING = ".mmsimt-partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to. It takes the place of `path` once the block has ended and the bytes are on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


@contextmanager
def filling(folder: Path, last: str) -> Iterator[Path]:
    """Yields a folder to write to, whose files then move into the empty `folder`, `last` after the others.

    What a failed attempt left behind does not stand in the way of the next.
    """
    staging = folder / _STAGING
    if folder.exists() and not staging.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
    except BaseException:
        shutil.rmtree(staging, ignore_errors=True)
        raise
    for path in sorted(staging.iterdir(), key=lambda path: path.name == last):
        path.replace(folder / path.name)
    staging.rmdir()


def check_drawing(out: Path, *inputs: Path | None) -> None:
    """Refuses to draw over an input, or over a file that mmsimt did not draw."""
    if not out.exists():
        return
    if any(path and path.exists() and out.samefile(path) for path in inputs):
        raise UserError(f"--out {out} is one of the input pictures. Give another name.")
    if DRAWN_BY.encode() not in out.read_bytes():
        raise UserError(f"--out {out} exists, and mmsimt did not draw it. Give another name, or delete it.")


def cache_folder() -> Path:
    import pooch  # not in the environment that extracts features with detectron2

    return Path(os.environ.get("MMSIMT_CACHE") or pooch.os_cache("mmsimt")).expanduser()


def stamp(path: Path) -> tuple[str, int, int]:
    """Changes whenever the file is written to or replaced."""
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_ctime_ns


def checksum(path: Path) -> str:
    """SHA-256. A file may have gigabytes and many users, so it is read again only when it has changed."""
    return _checksum(*stamp(path))


@functools.lru_cache(maxsize=200_000)
def _checksum(path: str, *_: int) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: object) -> str:
    """A short name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]
