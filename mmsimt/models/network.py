"""What training and decoding ask of every architecture."""

import torch
from torch import Tensor, nn

from mmsimt.config.schema import ModelConfig
from mmsimt.models.cache import Window
from mmsimt.models.fusions import Fusion
from mmsimt.models.layers import Embedding, Memory


class Network(nn.Module):
    """Gives S(i,j), the state that has seen a source prefix and the target pieces before j.

    S(i,j) = join(encode(source), see(image), query(target before j), pieces visible at i).
    """

    fusion: Fusion

    def __init__(self, config: ModelConfig, embedding: int, pieces: tuple[int, int], joint: bool) -> None:
        super().__init__()
        self.config = config
        self.state_width = config.width
        self.target_embedding = Embedding(pieces[1], embedding, config.word_dropout)
        self.source_embedding = None if joint else Embedding(pieces[0], embedding, config.word_dropout)
        self.heads = nn.ModuleDict()  # the learned parts of policies

    @property
    def device(self) -> torch.device:
        return self.target_embedding.weight.device

    def embed_source(self, pieces: Tensor) -> Tensor:
        return (self.source_embedding or self.target_embedding)(pieces)

    def see(self, regions: Tensor | None, counts: Tensor | None) -> Memory:
        """`regions` is [batch, regions, feature width], of which the first `counts` are real."""
        return {} if regions is None or counts is None else self.fusion.see(regions, counts)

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
        raise NotImplementedError

    def readout(self, states: Tensor) -> Tensor:
        """The vectors whose products with the target embeddings are the logits."""
        return states
