"""A fusion: each state opens a gate for the picture's strongest features (after Wu et al. 2021)."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from mmsimt.config.schema import ModelConfig
from mmsimt.models.fusions import Fusion


class Gated(Fusion):
    class Options(Fusion.Options):
        hidden: PositiveInt = 128

    def __init__(self, config: ModelConfig, feature_width: int, pieces: int) -> None:
        super().__init__(config, feature_width, pieces)
        self.region = nn.Sequential(nn.Linear(feature_width, self.options.hidden), nn.ReLU())
        self.picture = nn.Linear(self.options.hidden, config.width, bias=False)
        self.gate = nn.Linear(config.width, config.width)

    def see(self, regions: Tensor, counts: Tensor) -> dict[str, Tensor]:
        """Runs once for a sentence. One without a picture has no real region, and so gets zeros."""
        real = torch.arange(regions.shape[1], device=regions.device) < counts[:, None]
        strongest = (self.region(regions) * real[..., None]).amax(1, keepdim=True)
        return {"picture": self.picture(strongest)}

    def into_state(self, states: Tensor, query: Tensor, image: dict[str, Tensor]) -> Tensor:
        return states + self.gate(query).sigmoid() * image["picture"]
