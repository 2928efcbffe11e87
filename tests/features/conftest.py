import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

COLOURS = {"red": (220, 30, 30), "green": (30, 160, 40), "blue": (30, 60, 220), "yellow": (240, 210, 20)}
SHAPES = ("square", "disc", "triangle")


def make_drawing(seed, size=(96, 96)):
    """One to three shapes in different quarters, and each one's (colour, shape, box as fractions)."""
    random = np.random.default_rng(seed)
    image = Image.new("RGB", size, "white")
    pen, things = ImageDraw.Draw(image), []
    for quarter in random.permutation(4)[: random.integers(1, 4)]:
        colour, shape = random.choice(list(COLOURS)), random.choice(SHAPES)
        corner = np.array(divmod(quarter, 2)) / 2 + random.uniform(0.03, 0.1, 2)
        box = np.concatenate([corner, corner + random.uniform(0.22, 0.36)])
        left, top, right, bottom = box * (size * 2)
        if shape == "triangle":
            pen.polygon([(left, bottom), (right, bottom), ((left + right) / 2, top)], COLOURS[colour])
        else:
            (pen.ellipse if shape == "disc" else pen.rectangle)((left, top, right, bottom), COLOURS[colour])
        things.append((colour, shape, box))
    return image, things


@pytest.fixture(scope="session")
def drawing():
    return make_drawing


@pytest.fixture
def pictures(tmp_path):
    folder = tmp_path / "pictures"
    folder.mkdir()
    for seed in range(12):
        make_drawing(seed)[0].save(folder / f"{seed:02}.png")
    return folder


@pytest.fixture(scope="session")
def script():
    return Path(__file__).parents[2] / "scripts" / "extract_features.py"


@pytest.fixture(scope="session")
def features_command():
    """Runs `features ...` in a process of its own."""
    start = [sys.executable, "-c", "from mmsimt_features.cli import app, run; run(app)"]
    return lambda *arguments: subprocess.run([*start, *map(str, arguments)], capture_output=True, text=True)
