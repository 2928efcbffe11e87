"""What a network asks of a fusion."""

from typing import NamedTuple

from torch import Tensor, nn

from mmsimt.config.schema import ModelConfig
from mmsimt.models.layers import Memory


class Reranking(NamedTuple):
    change: Tensor  # [batch, candidates], added to their logits; the sum of their probabilities must stay
    eagerness: Tensor  # [batch], added to the action head's logit


class Fusion(nn.Module):
    """Ignores the picture. A subclass overrides `see`, and whichever step it takes part in."""

    candidates = 0  # how many of the best next pieces `rerank` wants; a fusion that reranks takes part in no other step

    def __init__(self, config: ModelConfig, feature_width: int, pieces: int) -> None:
        super().__init__()
        self.config = config

    def see(self, regions: Tensor, counts: Tensor) -> Memory:
        """All that is the same for every cell. A count of 0 says that the sentence has no picture."""
        return {}

    def into_source(self, states: Tensor, image: Memory) -> Tensor:
        """The encoder's output, [batch, source pieces, width]."""
        return states

    def into_state(self, states: Tensor, query: Tensor, image: Memory) -> Tensor:
        """The decoder's states, [batch, cells, width], which look at the picture with `query`."""
        return states

    def rerank(self, scores: Tensor, pieces: Tensor, written: Tensor, writing: Tensor, image: Memory) -> Reranking:
        """Revises the best `pieces` and their logits `scores`, [batch, candidates], after the pieces `written`.

        `writing` is the action head's logit, [batch].
        """
        raise NotImplementedError
