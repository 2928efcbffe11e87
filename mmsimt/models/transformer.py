"""The causal Transformer: a source tower, a target tower that never sees the source, and a joiner per cell."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from mmsimt.config.schema import MAX_PIECES, ModelConfig
from mmsimt.models.cache import Window
from mmsimt.models.layers import Dropout, Layer, Memory, Projection, prefix_mask, sinusoids
from mmsimt.models.network import Network, Sizes


class Transformer(Network):
    """A state does not depend on the path that led to it, so `join` can score any cell of the lattice."""

    scores_any_cell = True
    own_fusions: ClassVar = {"encoder": None}

    positions: Tensor

    def __init__(self, config: ModelConfig, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        width = config.width

        def stack(layers: int) -> nn.ModuleList:
            return nn.ModuleList(Layer(width, config.feed_forward, config.heads, config.dropout) for _ in range(layers))

        self.register_buffer("positions", sinusoids(2 * MAX_PIECES + 2, width), persistent=False)
        self.dropout = Dropout(config.dropout)
        self.encoder = stack(config.encoder_layers)
        self.encoder_norm = nn.LayerNorm(width)
        self.newest = Projection(width, width)
        self.tower = stack(config.target_layers)
        self.joiner = stack(config.joiner_layers)
        self.norm = nn.LayerNorm(width)
        self.fusion = self.make_fusion(sizes)

    def encode(self, source: Tensor, image: Memory, window: Window | None = None) -> Memory:
        states = self.encoder_norm(self._run(self.encoder, self.embed_source(source), window))
        states = self.fusion.into_source(states, image)
        memory = {f"joiner{depth}": layer.keys_values(states) for depth, layer in enumerate(self.joiner)}  # type: ignore[operator]
        return memory | {"newest": self.newest(states)}

    def query(self, previous: Tensor, states: Tensor | None = None, window: Window | None = None) -> Tensor:
        return self._run(self.tower, self.target_embedding(previous), window)

    def join(self, memory: Memory, image: Memory, query: Tensor, visible: Tensor) -> Tensor:
        states = self.norm(self._join(memory, image, query, visible, None))
        return self.fusion.into_state(states, states, image)

    def attention(self, memory: Memory, image: Memory, query: Tensor, visible: Tensor) -> Tensor:
        shares: list[Tensor] = []
        self._join(memory, image, query, visible, shares)
        return torch.cat(shares, dim=1)

    def _join(
        self, memory: Memory, image: Memory, query: Tensor, visible: Tensor, shares: list[Tensor] | None
    ) -> Tensor:
        newest = memory["newest"]
        mask = prefix_mask(visible, newest.shape[1])
        states = query + newest.gather(1, (visible - 1)[..., None].expand_as(query))
        for depth, layer in enumerate(self.joiner):
            states = self.fusion.into_layer(states, depth, image)
            if shares is not None:
                shares.append(layer.shares(states, mask, memory[f"joiner{depth}"]))  # type: ignore[operator]
            states = layer(states, mask, memory[f"joiner{depth}"])
        return states

    def _run(self, layers: nn.ModuleList, embedded: Tensor, window: Window | None) -> Tensor:
        states = embedded + (self.positions[window.positions] if window else self.positions[: embedded.shape[1]])
        if states.is_cpu and torch.is_autocast_enabled("cpu"):
            states = states.bfloat16()  # a CPU step is bound by memory traffic, which this halves
        states = self.dropout(states)
        mask = window.mask if window else None
        for depth, layer in enumerate(layers):
            states = layer(states, mask, window=window, name=f"layer{depth}")
        return states
