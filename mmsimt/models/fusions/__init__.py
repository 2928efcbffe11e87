"""The ways in which a picture enters a network: one class for each value of `model.fusion`."""

from mmsimt.config.schema import ModelConfig
from mmsimt.models.fusions.base import Fusion
from mmsimt.models.fusions.prior import WordPrior
from mmsimt.models.fusions.regions import Concatenation, DecoderAttention, EncoderAttention, StateAttention

__all__ = ["Fusion", "WordPrior", "make_fusion"]

FUSIONS: dict[str, dict[str, type[Fusion]]] = {
    "transformer": {"none": Fusion, "prior": WordPrior, "concat": Concatenation, "attention": StateAttention},
    "gru": {"none": Fusion, "attention": DecoderAttention, "encoder": EncoderAttention},
}


def make_fusion(config: ModelConfig, feature_width: int, pieces: int) -> Fusion:
    return FUSIONS[config.architecture][config.fusion](config, feature_width, pieces)
