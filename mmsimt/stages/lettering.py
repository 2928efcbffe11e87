"""Draws translations over the text that they translate."""

import textwrap
from pathlib import Path

import matplotlib
import numpy as np
from PIL import ExifTags, Image, ImageDraw, ImageFont

from mmsimt.stages.signs import Block, Box
from mmsimt_common.errors import UserError
from mmsimt_common.files import DRAWN_BY, check_drawing, replacing

FONT = Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf"
FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
SMALLEST = 6  # pixels


def check_out(out: Path, source: Path) -> None:
    if out.suffix.lower() not in FORMATS:
        raise UserError(f"--out {out} must end in one of {', '.join(FORMATS)}")
    check_drawing(out, source)


def draw_translations(picture: Image.Image, blocks: list[Block], out: Path) -> None:
    drawn, changed = picture.copy(), [block for block in blocks if block.translation != block.text]
    pen, colours = ImageDraw.Draw(drawn), [_colours(picture, block.box) for block in changed]
    for block, (paper, _) in zip(changed, colours, strict=True):
        pen.rectangle(block.box, paper)
    for block, (_, ink) in zip(changed, colours, strict=True):
        box, (text, font) = block.box, _fit(pen, block)
        middle, lefts = (box.top + box.bottom) / 2, [line.box.left for line in block.lines]
        if max(lefts) - min(lefts) > block.lines[0].box.height / 2:
            pen.multiline_text(((box.left + box.right) / 2, middle), text, ink, font, "mm", align="center")
        else:
            pen.multiline_text((box.left, middle), text, ink, font, "lm")
    mark = Image.Exif()
    mark[ExifTags.Base.Software] = DRAWN_BY
    with replacing(out) as partial:
        drawn.save(partial, FORMATS[out.suffix.lower()], exif=mark, quality=92)


def _colours(picture: Image.Image, box: Box) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Of the paper, which the box's edge shows, and of the ink, which is furthest from that."""
    pixels = np.asarray(picture.crop(box), dtype=float)
    paper = np.median(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]), axis=0)
    distances = np.abs(pixels - paper).sum(2)
    ink = np.median(pixels[distances >= np.percentile(distances, 95)], axis=0)
    return tuple(map(int, paper)), tuple(map(int, ink))


def _fit(pen: ImageDraw.ImageDraw, block: Block) -> tuple[str, ImageFont.FreeTypeFont]:
    """The largest letters, up to those of the original, with which the wrapped text fits its box."""
    box, size = block.box, max(SMALLEST, 0.85 * block.lines[0].box.height)
    while True:
        font, width = ImageFont.truetype(FONT, size), box.right - box.left
        characters = max(1, int(len(block.translation) * width / max(1, font.getlength(block.translation))))
        text = textwrap.fill(block.translation, characters, break_long_words=False)
        left, top, right, bottom = pen.multiline_textbbox((0, 0), text, font)
        if size <= SMALLEST or (right - left <= width and bottom - top <= box.height):
            return text, font
        size *= 0.93
