"""A detector: each cell of a grid is a region, described by the colours in it."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt

from mmsimt_features.detectors import Detector, Regions


class Palette(Detector):
    @dataclass
    class Options(Detector.Options):
        cells: PositiveInt = 2  # along a side

    feature_width = 64  # four levels for each of red, green and blue
    usual_size = 48

    def detect_batch(self, pixels: np.ndarray) -> list[Regions]:
        return [self.detect_one(colours) for colours in (pixels >> 6) @ np.array([16, 4, 1])]

    def detect_one(self, colours: np.ndarray) -> Regions:
        rows = np.array_split(colours, self.options.cells)
        cells = [[np.isin(np.arange(64), cell) for cell in np.array_split(row, len(rows), axis=1)] for row in rows]
        return Regions.from_grid(np.array(cells, np.float32).transpose(2, 0, 1))
