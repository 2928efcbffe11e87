"""A fusion that is added to a finished translator, and teaches its joiner to guess from the picture."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from mmsimt.config.schema import ModelConfig
from mmsimt.models.fusions.base import Fusion
from mmsimt.models.fusions.reader import HIDDEN, RegionReader
from mmsimt.models.layers import Memory

CODE = 256
NOISE = 0.3  # on standardised features, in training


class Site(nn.Module):
    """A narrow layer whose units the picture shifts and scales. With a scale of zero, it changes nothing."""

    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.picture = nn.Linear(CODE, 2 * rank)
        self.down = nn.Linear(width, rank, bias=False)
        self.up = nn.Linear(rank, width, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, states: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
        units = F.gelu(F.linear(F.layer_norm(states, states.shape[-1:]), self.down.weight) + shift)
        return states + F.linear(units * scale, self.up.weight)


class Adapter(Fusion):
    """One site before each layer of the joiner."""

    added_later = True

    class Options(Fusion.Options):
        rank: int = Field(128, ge=1, le=65_536)
        margin: float = Field(1.0, ge=0)

    def __init__(self, config: ModelConfig, feature_width: int, pieces: int) -> None:
        super().__init__(config, feature_width, pieces)
        self.margin = self.options.margin
        self.reader = RegionReader(feature_width)
        self.code = nn.Sequential(nn.LayerNorm(HIDDEN), nn.Dropout(0.2), nn.Linear(HIDDEN, CODE), nn.GELU())
        self.sites = nn.ModuleList(Site(config.width, self.options.rank) for _ in range(config.joiner_layers))

    def unfreeze(self) -> None:
        """The reader is fitted apart, and stays as it is."""
        self.requires_grad_().reader.requires_grad_(False)

    def see(self, regions: Tensor, counts: Tensor) -> Memory:
        standardized = self.reader.standardize(regions)
        if self.training:
            standardized = standardized + NOISE * torch.randn_like(standardized)
        code = self.code(self.reader.read(standardized, counts))
        controls = torch.cat([site.get_submodule("picture")(code) for site in self.sites], dim=1)
        return {"controls": (controls * (counts > 0)[:, None]).unflatten(1, (-1, self.options.rank))}

    def into_layer(self, states: Tensor, depth: int, image: Memory) -> Tensor:
        if not image:
            return states
        controls = image["controls"]
        return self.sites[depth](states, controls.narrow(1, 2 * depth, 1), controls.narrow(1, 2 * depth + 1, 1))
