"""Image names: read from a list or a folder, and matched however they are spelled."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from mmsimt_common.errors import UserError
from mmsimt_common.lines import clean, read_lines

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".avif"}


def file_name(name: str) -> str:
    """`./a.jpg#367178` is the file `a.jpg`: lists of captions add the caption's number."""
    return re.sub(r"(\.\w+)#\w*$", r"\1", clean(name).replace("\\", "/")).removeprefix("./")


def image_id(name: str) -> str:
    """The id that TSV files use: `a.jpg` is `a`, and `COCO_train2014_000000117071.jpg` is `117071`."""
    name = file_name(name)
    stem, suffix = os.path.splitext(name)  # noqa: PTH122 (a name is text; Path would respell it)
    return re.sub(r"^COCO_[a-z]+\d{4}_0*(?=\d+$)", "", stem if suffix.lower() in IMAGE_SUFFIXES else name)


def read_names(path: Path) -> list[str]:
    """One name a line, in order, with repeats and without blank lines."""
    names = [name for name in read_lines(path) if name]
    if not names:
        raise UserError(f"{path} lists no images")
    return names


def locate_images(folder: Path, names: Sequence[str] | None = None) -> dict[str, Path]:
    """Each distinct name's file, which may not exist. With no names, every image in the folder."""
    files = _find_images(folder)
    if names is None:
        return files
    spellings = {spell(name): path for spell in (image_id, file_name) for name, path in files.items()} | files
    return {name: spellings.get(name) or spellings.get(file_name(name), folder / file_name(name)) for name in names}


def _find_images(folder: Path) -> dict[str, Path]:
    """The images in a folder and below it, sorted by name. Hidden files and folders are passed over."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder")
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in files if not name.startswith(".")):
            if path.suffix.lower() in IMAGE_SUFFIXES:
                # Ids are UTF-8, and a file's name need not be.
                found[os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace")] = path
    return dict(sorted(found.items()))
