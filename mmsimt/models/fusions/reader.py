"""From a picture's regions to what they say of its sentence. The fusions that are added later start from this."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmsimt.models.layers import prefix_mask

HIDDEN, RANK = 512, 128


class RegionReader(nn.Module):
    """One hidden layer on each region, pooled by the maximum."""

    centre: Tensor
    spread: Tensor
    regions: Tensor

    def __init__(self, feature_width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(feature_width))
        self.register_buffer("spread", torch.ones(()))
        self.register_buffer("regions", torch.ones(()))  # how many of a picture's it looks at
        self.region = nn.Linear(feature_width, HIDDEN)

    def standardize(self, regions: Tensor) -> Tensor:
        return (F.normalize(regions[:, : int(self.regions)].float(), dim=-1) - self.centre) / self.spread

    def read(self, standardized: Tensor, counts: Tensor) -> Tensor:
        """[batch, HIDDEN]"""
        return (F.relu(self.region(standardized)) * prefix_mask(counts, standardized.shape[1])[..., None]).amax(1)


class PiecePredictor(RegionReader):
    """For each target piece, the logit that a picture's sentence holds it."""

    usual: Tensor

    def __init__(self, feature_width: int, pieces: int) -> None:
        super().__init__(feature_width)
        self.register_buffer("usual", torch.zeros(pieces))  # the logits before the picture is seen
        self.summary = nn.Sequential(nn.LayerNorm(HIDDEN), nn.Dropout(0.25), nn.Linear(HIDDEN, RANK))
        self.output = nn.Linear(RANK, pieces, bias=False)
        nn.init.zeros_(self.output.weight)

    def forward(self, standardized: Tensor, counts: Tensor) -> Tensor:
        return self.usual + self.output(self.summary(self.read(standardized, counts)))
