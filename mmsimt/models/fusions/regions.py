"""Fusions that are trained with the translator, on projected regions."""

import torch
from torch import Tensor, nn

from mmsimt.config.schema import ModelConfig
from mmsimt.models.fusions.base import Fusion
from mmsimt.models.layers import Dropout, Memory, MlpAttention, Projection, attend, prefix_mask


class RegionFusion(Fusion):
    """A learned vector stands for a missing picture."""

    def __init__(self, config: ModelConfig, projection: nn.Module) -> None:
        super().__init__(config, 0, 0)
        self.absent_image = nn.Parameter(torch.zeros(config.width))
        self.region_projection = projection
        self.dropout = Dropout(config.dropout)

    def see(self, regions: Tensor, counts: Tensor) -> Memory:
        projected = self.dropout(self.region_projection(self.pool(regions, counts)))
        projected = torch.where((counts > 0)[:, None, None], projected, self.absent_image.to(projected.dtype))
        return self.index(projected) | {"mask": prefix_mask(counts.clamp(min=1), projected.shape[1])[..., None]}

    def pool(self, regions: Tensor, counts: Tensor) -> Tensor:
        return regions

    def index(self, regions: Tensor) -> Memory:
        raise NotImplementedError


class Concatenation(RegionFusion):
    """Miao et al. (2021). S is [text; mean region] under the linear map [I, image_output], which is a sum."""

    def __init__(self, config: ModelConfig, feature_width: int, pieces: int) -> None:
        super().__init__(config, nn.Sequential(nn.LayerNorm(feature_width), nn.Linear(feature_width, config.width)))
        self.image_output = Projection(config.width, config.width)
        nn.init.zeros_(self.image_output.weight)  # training starts from the text-only model

    def pool(self, regions: Tensor, counts: Tensor) -> Tensor:
        return regions.sum(1, keepdim=True) / counts.clamp(min=1)[:, None, None]

    def index(self, regions: Tensor) -> Memory:
        return {"share": self.image_output(regions)}

    def into_state(self, states: Tensor, query: Tensor, image: Memory) -> Tensor:
        return states + image["share"]


class StateAttention(Concatenation):
    """As the concatenation, but each state weighs the regions for itself."""

    def __init__(self, config: ModelConfig, feature_width: int, pieces: int) -> None:
        super().__init__(config, feature_width, pieces)
        self.image_query = Projection(config.width, config.width)
        self.image_keys_values = Projection(config.width, 2 * config.width)

    def pool(self, regions: Tensor, counts: Tensor) -> Tensor:
        return regions

    def index(self, regions: Tensor) -> Memory:
        return {"keys_values": self.image_keys_values(regions)}

    def into_state(self, states: Tensor, query: Tensor, image: Memory) -> Tensor:
        seen = attend(self.image_query(query), image["keys_values"], self.config.heads, image["mask"].mT)
        return states + self.image_output(seen)


class DecoderAttention(RegionFusion):
    """DEC-OD and DEC-OC of Caglayan et al. (2020): the picture's context is added to the text's."""

    def __init__(self, config: ModelConfig, feature_width: int, pieces: int) -> None:
        super().__init__(config, _squashing(feature_width, config.width))
        self.image_attention = MlpAttention(config.width)

    def index(self, regions: Tensor) -> Memory:
        return self.image_attention.index(regions)

    def into_state(self, states: Tensor, query: Tensor, image: Memory) -> Tensor:
        return states + self.image_attention(query, image, image["mask"].mT)


class EncoderAttention(RegionFusion):
    """ENC-OD of Caglayan et al. (2020): each source piece looks at the picture."""

    def __init__(self, config: ModelConfig, feature_width: int, pieces: int) -> None:
        width = config.width
        super().__init__(config, _squashing(feature_width, width))
        self.image_query = nn.Linear(width, width, bias=False)
        self.image_keys_values = nn.Linear(width, 2 * width, bias=False)
        self.image_output = nn.Linear(width, width, bias=False)
        self.fused_norm = nn.LayerNorm(width)

    def index(self, regions: Tensor) -> Memory:
        return {"keys_values": self.image_keys_values(regions)}

    def into_source(self, states: Tensor, image: Memory) -> Tensor:
        seen = attend(self.image_query(states), image["keys_values"], 1, image["mask"].mT)
        return self.fused_norm(states + self.image_output(seen))


def _squashing(feature_width: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(feature_width, width), nn.Tanh(), nn.LayerNorm(width))
