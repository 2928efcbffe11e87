"""ResNet grid features, for DEC-OC: a region is one cell of the last feature map."""

import numpy as np
from PIL import Image
from torch import Tensor
from transformers import ResNetModel

from mmsimt_common.errors import UserError
from mmsimt_features.detectors.base import MAX_REGIONS, Setup
from mmsimt_features.detectors.hub import load_pretrained
from mmsimt_features.detectors.network import STRIDE, NetworkDetector, normalise
from mmsimt_features.detectors.spec import Spec
from mmsimt_features.store import Regions


class ResnetGrid(NetworkDetector):
    def __init__(self, spec: Spec, setup: Setup) -> None:
        super().__init__(setup)
        self.size = setup.size or 224
        self.max_regions = (self.size // STRIDE) ** 2  # every cell, whatever `regions` asks for
        if self.size % STRIDE or self.max_regions > MAX_REGIONS:
            raise UserError(f"size {self.size}: resnet needs a multiple of {STRIDE}, for at most {MAX_REGIONS} cells")
        self.network, weights = load_pretrained(ResNetModel, spec.model)
        self.speed_up(self.network)
        self.network.to(self.device)
        self.record = self.describe(spec, weights, self.network.config.hidden_sizes[-1])

    def prepare(self, image: Image.Image) -> np.ndarray:
        """Squashed, not cropped, so that the cells cover the whole picture."""
        return np.asarray(image.resize((self.size, self.size), Image.Resampling.BILINEAR))

    def forward(self, pixels: Tensor) -> list[Regions]:
        with self.autocast():
            maps = self.network(normalise(pixels)).last_hidden_state
        return [Regions.from_grid(grid) for grid in maps.float().cpu().numpy()]
