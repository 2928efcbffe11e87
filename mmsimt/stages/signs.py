"""Reads the text in a picture, such as a sign or a menu, and translates each block of it."""

import functools
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from mmsimt.decoding.translator import Translator
from mmsimt_common.errors import missing_extra

LARGEST_GAP = 0.6  # between two lines of a block, in heights of a line
HEIGHT_RATIO = 1.4

_ENDS_BLOCK = re.compile(r"[.!?:\d€$£]$")


class Box(NamedTuple):
    """In pixels of the upright picture."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def height(self) -> int:
        return self.bottom - self.top


class Line(NamedTuple):
    text: str
    box: Box


@dataclass
class Block:
    """Lines that are read as one text."""

    lines: list[Line]
    translation: str = ""

    @property
    def text(self) -> str:
        return re.sub(r"(?<=\w)-\n(?=[a-zß-ÿ])", "", "\n".join(line.text for line in self.lines)).replace("\n", " ")

    @property
    def box(self) -> Box:
        lefts, tops, rights, bottoms = zip(*(line.box for line in self.lines), strict=True)
        return Box(min(lefts), min(tops), max(rights), max(bottoms))


def translate_text_in(translator: Translator, picture: Image.Image, policy: str | None = None) -> list[Block]:
    """In reading order. A block without letters, such as a price, stays as it is."""
    blocks = group_lines(read_lines_in(picture))
    worded = [block for block in blocks if any(map(str.isalpha, block.text))]
    # Translators have seen little text in capitals.
    texts = [block.text.capitalize() if block.text.isupper() else block.text for block in worded]
    for block in blocks:
        block.translation = block.text
    for block, result in zip(worded, translator.translate(texts, policy or "consecutive"), strict=True):
        block.translation = (result.text.upper() if block.text.isupper() else result.text) or block.text
    return blocks


def read_lines_in(picture: Image.Image) -> list[Line]:
    found = _reader()(np.ascontiguousarray(np.asarray(picture)[..., ::-1]))  # it takes blue first
    return [
        Line(" ".join(text.split()), Box(*map(int, corners.min(0)), *map(int, corners.max(0))))
        for corners, text in zip(() if found.txts is None else found.boxes, found.txts or (), strict=True)
        if text.strip()
    ]


def group_lines(lines: list[Line]) -> list[Block]:
    """`lines` are in reading order."""
    blocks: list[Block] = []
    for line in lines:
        if above := next((block for block in blocks if _goes_on(block.lines[-1], line)), None):
            above.lines.append(line)
        else:
            blocks.append(Block([line]))
    return blocks


def _goes_on(above: Line, below: Line) -> bool:
    """Each item of a menu begins with a capital, and the second line of a sentence does not."""
    upper, lower = above.box, below.box
    least, most = sorted((upper.height, lower.height))
    near = -least / 2 < lower.top - upper.bottom < LARGEST_GAP * least and most < HEIGHT_RATIO * least
    overlaps = max(upper.left, lower.left) < min(upper.right, lower.right)
    one_sentence = below.text[0].islower() or (above.text.isupper() and below.text.isupper())
    return near and overlaps and one_sentence and not _ENDS_BLOCK.search(above.text)


@functools.cache
def _reader() -> Any:
    try:
        from rapidocr import RapidOCR
    except ModuleNotFoundError:
        raise missing_extra("Reading the text in a picture", "ocr") from None
    return RapidOCR(params={"Global.log_level": "error"})
