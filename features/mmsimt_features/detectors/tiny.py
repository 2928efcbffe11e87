"""A detector for drawings, with no weights: a region is a patch of one colour that is not the background's."""

import numpy as np
from PIL import Image

from mmsimt_features.detectors.base import Detector
from mmsimt_features.store import Regions

COLOURS = 64  # four levels for each of red, green and blue
FILLS = np.linspace(0.3, 1, 8)  # the share of its box that a shape covers: a triangle 0.5, a disc 0.79, a square 1
OUTLINE = 4  # the side of a patch's thumbnail
WIDTH = COLOURS + 4 * len(FILLS) + OUTLINE**2 + 4
MIN_AREA = 0.002


class Tiny(Detector):
    classes = ("patch",)
    feature_width = WIDTH
    usual_size = 64

    def prepare(self, image: Image.Image) -> np.ndarray:
        return np.asarray(image.resize((self.size, self.size), Image.Resampling.NEAREST))  # blends no colours

    def detect_batch(self, pixels: np.ndarray) -> list[Regions]:
        return [self._detect(image) for image in pixels]

    def _detect(self, pixels: np.ndarray) -> Regions:
        colours = (pixels >> 6) @ np.array([16, 4, 1])
        border = np.concatenate([colours[0], colours[-1], colours[:, 0], colours[:, -1]])
        patches = _label_patches(colours)
        areas = np.bincount(patches[colours != np.bincount(border).argmax()]) / colours.size
        largest = [patch for patch in np.argsort(-areas, kind="stable")[: self.max_regions] if areas[patch] >= MIN_AREA]
        features = np.array([_describe(patches == patch, pixels, colours.flat[patch]) for patch in largest], np.float32)
        features = features.reshape(-1, WIDTH)
        return Regions(features, features[:, -4:], np.zeros(len(largest), np.int64), areas[largest].astype(np.float32))


def _label_patches(colours: np.ndarray) -> np.ndarray:
    """For each pixel, the flat index of the first pixel in its connected patch."""
    labels = np.arange(colours.size).reshape(colours.shape)
    while True:
        before = labels.copy()
        for label, colour in (labels, colours), (labels.T, colours.T):
            same = colour[1:] == colour[:-1]
            np.minimum(label[1:], label[:-1], out=label[1:], where=same)
            np.minimum(label[:-1], label[1:], out=label[:-1], where=same)
        labels = labels.ravel()[labels]
        if (labels == before).all():
            return labels


def _describe(mask: np.ndarray, pixels: np.ndarray, colour: int) -> np.ndarray:
    """Colour and shape are nearly one-hot, so a mean over regions still tells which are present. The box is last."""
    rows, columns = np.nonzero(mask)
    left, top, right, bottom = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    crop = mask[top:bottom, left:right].astype(np.float32)
    fill = np.maximum(0, 1 - abs(crop.mean() - FILLS) / (FILLS[1] - FILLS[0]))
    coloured_fill = np.outer(pixels[mask].mean(0) / 255, fill)  # ties the colour to the shape that has it
    outline = np.asarray(Image.fromarray(crop).resize((OUTLINE, OUTLINE), Image.Resampling.BOX))
    box = np.array([left, top, right, bottom]) / len(mask)
    return np.concatenate([np.arange(COLOURS) == colour, fill, coloured_fill.ravel(), outline.ravel() / OUTLINE, box])
