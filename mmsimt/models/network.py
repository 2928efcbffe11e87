"""What training and decoding ask of every architecture."""

from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from mmsimt.config.options import HasOptions, validate
from mmsimt.config.parts import FUSIONS, HEADS
from mmsimt.config.schema import MAX_PIECES, ModelConfig, OwnOptions
from mmsimt.models.cache import Window
from mmsimt.models.fusions import Fusion
from mmsimt.models.heads import Head, Heads
from mmsimt.models.layers import Embedding, Memory
from mmsimt_common.errors import UserError


class Sizes(NamedTuple):
    """What the data decides of a network."""

    source: int  # pieces
    target: int
    joint: bool  # both sides have the same vocabulary
    features: int  # the width of a region, or 0


class Network(HasOptions, nn.Module):
    """Gives S(i,j), the state that has seen a source prefix and the target pieces before j.

    S(i,j) = join(encode(source), see(image), query(target before j), pieces visible at i).
    """

    scores_any_cell: ClassVar[bool] = False  # no state depends on the path to it, as the lattice needs
    own_fusions: ClassVar[dict[str, type[Fusion] | None]] = {}  # built-in names that mean another class here, or none
    own_heads: ClassVar[dict[str, type[Head]]] = {}
    needs_objective: ClassVar[str | None] = None  # where it decodes in a way that only this one, or its like, teaches
    backend: ClassVar[Any] = None  # the class that decodes with it, if `query` and `join` do not

    limits = MAX_PIECES, 2 * MAX_PIECES  # the most source pieces and target pieces that it has positions for
    fusion: Fusion

    def __init__(self, config: ModelConfig, sizes: Sizes, embedding: int | None = None) -> None:
        super().__init__()
        self.config = config
        self.options = validate(self.Options, config.options, "model.options")
        self.state_width = config.width
        self.embedding_width = embedding or config.width
        self.target_embedding = Embedding(sizes.target, self.embedding_width, config.word_dropout)
        self.source_embedding = None
        if not sizes.joint:
            self.source_embedding = Embedding(sizes.source, self.embedding_width, config.word_dropout)
        self.heads = Heads()

    @classmethod
    def find_fusion(cls, config: ModelConfig) -> type[Fusion]:
        found = cls.own_fusions.get(config.fusion, FUSIONS.find(config.fusion))
        if found is None:
            raise UserError(f"the {config.architecture} has no {config.fusion!r} fusion; use 'attention'")
        return found

    @classmethod
    def find_head(cls, head: str | type[Head]) -> type[Head]:
        return (cls.own_heads.get(head) or HEADS.find(head)) if isinstance(head, str) else head

    def make_fusion(self, sizes: Sizes) -> Fusion:
        return self.find_fusion(self.config)(self.config, sizes.features, sizes.target)

    def add_head(self, head: str | type[Head], options: OwnOptions | None = None) -> Head:
        """A head that the network has already is kept, unless `options` ask for another."""
        kind = self.find_head(head)
        chosen = validate(kind.Options, options or {}, "head_options")
        if head not in self.heads or (options and self.heads[head].options != chosen):
            made = kind(self, chosen)
            self.heads[head] = made if torch.get_default_device().type == "meta" else made.to(self.device)
        return self.heads[head]

    @property
    def device(self) -> torch.device:
        return self.target_embedding.weight.device

    @property
    def output_weight(self) -> Tensor:
        """[target pieces, width]: its products with `readout` are the logits."""
        return self.target_embedding.weight

    def embed_source(self, pieces: Tensor) -> Tensor:
        return (self.source_embedding or self.target_embedding)(pieces)

    def see(self, regions: Tensor | None, counts: Tensor | None) -> Memory:
        """`regions` is [batch, regions, feature width], of which the first `counts` are real."""
        if regions is None or counts is None:
            return {}
        if self.training and self.config.image_dropout:
            counts = counts * (torch.rand(len(counts), device=counts.device) >= self.config.image_dropout)
        return self.fusion.see(regions.float(), counts)

    def encode(self, source: Tensor, image: Memory, window: Window | None = None) -> Memory:
        """Causal: the memory of a piece depends on no later piece."""
        raise NotImplementedError

    def query(self, previous: Tensor, states: Tensor | None, window: Window | None = None) -> Tensor:
        """[batch, pieces, width], from the previous pieces and the states at which they were written."""
        raise NotImplementedError

    def join(self, memory: Memory, image: Memory, query: Tensor, visible: Tensor) -> Tensor:
        """[batch, cells, width], for a query and a count of visible source pieces per cell."""
        raise NotImplementedError

    def path_states(self, memory: Memory, image: Memory, previous: Tensor, visible: Tensor) -> Tensor:
        """[batch, target pieces, width] along one read path."""
        return self.join(memory, image, self.query(previous, None), visible)

    def attention(self, memory: Memory, image: Memory, query: Tensor, visible: Tensor) -> Tensor:
        """[batch, layers, source pieces]: where `join` looks for one cell, as the mean of the heads."""
        raise UserError(f"The {self.config.architecture} does not say where it attends")

    def readout(self, states: Tensor) -> Tensor:
        return states
