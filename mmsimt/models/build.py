"""From a model's card to its network."""

import torch
from torch import Tensor

from mmsimt.config.card import Card
from mmsimt.data.tokenizer import Vocabularies
from mmsimt.models.network import Network, Sizes


def build_network(card: Card, vocabularies: Vocabularies) -> Network:
    source, target = vocabularies
    features = card.detector.width if card.detector else 0
    sizes = Sizes(len(source), len(target), source.stored == target.stored, features)
    if card.pretrained:
        network = card.model.network_class(card.model, sizes, source.runner)  # type: ignore[attr-defined]
    else:
        network = card.model.network_class(card.model, sizes)
    for head in card.heads:
        network.add_head(head, card.head_options.get(head))
    return network


def weight_shapes(card: Card, vocabularies: Vocabularies) -> dict[str, torch.Size]:
    """Allocates nothing, however large the card says that the network is."""
    with torch.device("meta"):
        return {name: weight.shape for name, weight in build_network(card, vocabularies).state_dict().items()}


def rename_first_format(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Format 1 kept a fusion's weights among the network's own."""
    prefixes = ("absent_image", "region_projection.", "image_", "fused_norm.")
    return {f"fusion.{name}" if name.startswith(prefixes) else name: weight for name, weight in weights.items()}
