"""Each layer scores how much of a source piece's information goes to a target piece, and weighs its attention by it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from mmsimt.config.schema import ModelConfig
from mmsimt.models.layers import Memory, Projection, prefix_mask
from mmsimt.models.network import Sizes
from mmsimt.rivals.interleaved import Interleaved

Limit = Callable[[Tensor], Tensor]

LEAST = 1e-4
FIRST_BIAS = -2.5  # so that a sentence's shares begin with a sum near 1, which a short training could not reach


class ItstNetwork(Interleaved):
    def __init__(self, config: ModelConfig, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        self.transport = nn.ModuleList(Projection(config.width, config.width) for _ in self.joiner)
        self.transport_bias = nn.Parameter(torch.full((len(self.joiner),), FIRST_BIAS))

    def transported(
        self, memory: Memory, image: Memory, previous: Tensor, visible: Tensor, limit: Limit | None = None
    ) -> tuple[Tensor, Tensor]:
        """The states, and T: [batch, layers, target pieces, source pieces], which is 0 past what is visible.

        With a `limit`, each layer sees only as many source pieces as that gives for its T.
        """
        keys, layers = memory["newest"], []
        seen = prefix_mask(visible, keys.shape[1])

        def weighed(depth: int, states: Tensor) -> Tensor:
            queries = self.transport[depth](self.joiner[depth].attention_norm(states))  # type: ignore[operator]
            shares = ((queries @ keys.mT).float() / keys.shape[2] ** 0.5 + self.transport_bias[depth]).sigmoid() + LEAST
            layers.append(shares * seen)
            allowed = seen if limit is None else seen & prefix_mask(limit(shares), keys.shape[1])
            return shares.log().masked_fill(~allowed, -torch.inf)  # added to the scores, it multiplies the attention

        states = self.decode(self.begin(self.embed_target(previous), memory), memory, image, None, weighed)
        return states, torch.stack(layers, dim=1)

    def path_states(self, memory: Memory, image: Memory, previous: Tensor, visible: Tensor) -> Tensor:
        """After each state, the least that any layer has received. The newest piece is left out, as not yet stable."""
        states, shares = self.transported(memory, image, previous, visible)
        received = (shares * prefix_mask(visible - 1, shares.shape[3])[:, None]).sum(3).amin(1)
        return torch.cat([states, received[..., None].to(states.dtype)], dim=2)
