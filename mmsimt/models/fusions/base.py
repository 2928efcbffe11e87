"""What a network asks of a fusion."""

from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from mmsimt.config.options import HasOptions, validate
from mmsimt.config.schema import ModelConfig
from mmsimt.models.layers import Memory


class Reranking(NamedTuple):
    change: Tensor  # [batch, candidates], added to their logits; the sum of their probabilities must stay
    eagerness: Tensor  # [batch], added to the action head's logit


class Fusion(HasOptions, nn.Module):
    """A subclass overrides `see`, and whichever steps it takes part in."""

    # It is trained after the translator, and changes nothing without a picture, for which `image` may be empty.
    added_later: ClassVar[bool] = False
    candidates: ClassVar[int] = 0  # how many of the best next pieces `rerank` wants
    margin = 0.0  # of an added one: the nats by which it must prefer another piece to overrule the translator's own

    def __init__(self, config: ModelConfig, feature_width: int, pieces: int) -> None:
        super().__init__()
        self.config = config
        self.options = validate(self.Options, config.fusion_options, "model.fusion_options")

    @classmethod
    def needs_image(cls, config: ModelConfig) -> bool:
        return not cls.added_later and config.image_dropout == 0

    def unfreeze(self) -> None:
        """For the stage that adds it."""
        self.requires_grad_()

    def see(self, regions: Tensor, counts: Tensor) -> Memory:
        """All that is the same for every cell, as named [batch, items, width] tensors, which may be padded with zeros.

        `regions` is [batch, regions, feature width]. A count of 0 says that the sentence has no picture.
        """
        return {}

    def into_source(self, states: Tensor, image: Memory) -> Tensor:
        """The encoder's output, [batch, source pieces, width]."""
        return states

    def into_layer(self, states: Tensor, depth: int, image: Memory) -> Tensor:
        """The input of a layer of the Transformer's joiner, [batch, cells, width]."""
        return states

    def into_state(self, states: Tensor, query: Tensor, image: Memory) -> Tensor:
        """The decoder's states, [batch, cells, width], which look at the picture with `query`."""
        return states

    def rerank(self, scores: Tensor, pieces: Tensor, written: Tensor, writing: Tensor, image: Memory) -> Reranking:
        """Revises the best `pieces` and their logits `scores`, [batch, candidates], after the pieces `written`.

        `writing` is the action head's logit, [batch].
        """
        raise NotImplementedError


class NoFusion(Fusion):
    @classmethod
    def needs_image(cls, config: ModelConfig) -> bool:
        return False
