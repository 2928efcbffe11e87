"""A small drawn corpus in which the picture matters and the word order differs.

The English caption never gives the first shape's colour; the German one does, so only the picture can supply it.
Half of the captions are in the perfect, where German puts the verb after its object. The others name the time at the
end, which German puts second, so a translator must wait for it.
"""

import random
from pathlib import Path

from PIL import Image, ImageDraw

from mmsimt_common.files import write_text

SPLITS = {"train": 1500, "valid": 100, "test": 200}
SIZE = 48
COLOURS = {"rote": (220, 40, 40), "grüne": (40, 170, 60), "blaue": (40, 70, 220), "gelbe": (235, 205, 40)}
SHAPES = {"ball": "kugel", "box": "kiste", "spike": "spitze"}
VERBS = {
    "touches": ("touched", "berührt", "berührt"),
    "hides": ("hidden", "verdeckt", "verdeckt"),
    "finds": ("found", "findet", "gefunden"),
    "pushes": ("pushed", "schiebt", "geschoben"),
    "pulls": ("pulled", "zieht", "gezogen"),
}
THINGS = {"wall": "wand", "door": "tür", "lamp": "lampe", "cup": "tasse", "flower": "blume", "clock": "uhr"}
SIZES = {"small": "kleine", "big": "große", "old": "alte", "new": "neue"}
TIMES = {"today": "heute", "again": "wieder", "often": "oft", "now": "jetzt"}


def draw_corpus(folder: Path) -> Path:
    """Writes `images/` and, for each split, `.en`, `.de` and `.images`. Always the same, and only once."""
    if (folder / "test.images").exists():
        return folder
    (folder / "images").mkdir(parents=True, exist_ok=True)
    draw = random.Random(0)
    for split, count in SPLITS.items():
        rows = []
        for number in range(count):
            shape, colour, name = draw.choice(list(SHAPES)), draw.choice(list(COLOURS)), f"{split}-{number}.png"
            _picture(shape, colour, draw).save(folder / "images" / name)
            rows.append((*_captions(shape, colour, draw), name))
        for suffix, lines in zip(("en", "de", "images"), zip(*rows, strict=True), strict=True):
            write_text(folder / f"{split}.{suffix}", "\n".join(lines) + "\n")
    return folder


def _captions(shape: str, colour: str, draw: random.Random) -> tuple[str, str]:
    verb, thing, size, time = (draw.choice(list(words)) for words in (VERBS, THINGS, SIZES, TIMES))
    participle, present, perfect = VERBS[verb]
    subject, noun = f"die {colour} {SHAPES[shape]}", f"die {SIZES[size]} {THINGS[thing]}"
    if draw.random() < 0.5:
        return f"the {shape} has {participle} the {size} {thing} .", f"{subject} hat {noun} {perfect} ."
    return f"the {shape} {verb} the {size} {thing} {time} .", f"{subject} {present} {TIMES[time]} {noun} ."


def _picture(shape: str, colour: str, draw: random.Random) -> Image.Image:
    picture = Image.new("RGB", (SIZE, SIZE), "white")
    side = draw.randint(SIZE // 3, SIZE // 2)
    left, top = draw.randint(0, SIZE - side), draw.randint(0, SIZE - side)
    right, bottom = left + side, top + side
    pen = ImageDraw.Draw(picture)
    if shape == "spike":
        pen.polygon([(left, bottom), (right, bottom), ((left + right) / 2, top)], COLOURS[colour])
    else:
        (pen.ellipse if shape == "ball" else pen.rectangle)((left, top, right, bottom), COLOURS[colour])
    return picture
