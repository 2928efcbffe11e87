"""From a model's card to its network."""

import torch
from torch import Tensor

from mmsimt.config.card import Card
from mmsimt.data.corpus import Vocabularies
from mmsimt.models.gru import ConditionalGru
from mmsimt.models.heads import add_head
from mmsimt.models.network import Network
from mmsimt.models.transformer import Transformer

ARCHITECTURES = {"transformer": Transformer, "gru": ConditionalGru}


def build_network(card: Card, vocabularies: Vocabularies) -> Network:
    sizes = len(vocabularies.source), len(vocabularies.target)
    joint = vocabularies.source.proto == vocabularies.target.proto
    kind = ARCHITECTURES[card.model.architecture]
    network = kind(card.model, sizes, joint, card.detector.width if card.detector else 0)
    for head in card.heads:
        add_head(network, head)
    return network


def weight_shapes(card: Card, vocabularies: Vocabularies) -> dict[str, torch.Size]:
    """Allocates nothing, however large the card says that the network is."""
    with torch.device("meta"):
        return {name: weight.shape for name, weight in build_network(card, vocabularies).state_dict().items()}


def rename_first_format(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Format 1 kept a fusion's weights among the network's own."""
    prefixes = ("absent_image", "region_projection.", "image_", "fused_norm.")
    return {f"fusion.{name}" if name.startswith(prefixes) else name: weight for name, weight in weights.items()}
