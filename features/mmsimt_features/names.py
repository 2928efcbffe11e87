"""Image names: read from a list or a folder, and matched however they are spelled."""

import os
import re
from pathlib import Path

from mmsimt_features.errors import UserError
from mmsimt_features.lines import clean, read_lines

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".avif"}


def file_name(name: str) -> str:
    """`./a.jpg#367178` is the file `a.jpg`: lists of captions add the caption's number."""
    return re.sub(r"(\.\w+)#\w*$", r"\1", clean(name).replace("\\", "/")).removeprefix("./")


def read_names(path: Path) -> list[str]:
    """One name a line, in order, with repeats and without blank lines."""
    names = [name for name in read_lines(path) if name]
    if not names:
        raise UserError(f"{path} lists no images")
    return names


def find_images(folder: Path) -> dict[str, Path]:
    """The images in a folder and below it, sorted by name. Hidden files and folders are passed over."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder")
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in files if not name.startswith(".")):
            if path.suffix.lower() in IMAGE_SUFFIXES:
                found[path.relative_to(folder).as_posix()] = path
    return dict(sorted(found.items()))
