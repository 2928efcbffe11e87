"""Several states for each target piece, each of which has seen one source unit more than the one before."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from mmsimt.config.schema import Layers, ModelConfig
from mmsimt.models.cache import Window
from mmsimt.models.layers import Memory, prefix_mask
from mmsimt.models.network import Sizes
from mmsimt.rivals.hmt.backend import HmtBackend
from mmsimt.rivals.interleaved import Interleaved


class HmtNetwork(Interleaved):
    """A translation's states lie in one row: all those of its first piece, then those of the second, and so on."""

    backend = HmtBackend
    needs_objective = "hmt"

    class Options(Interleaved.Options):
        first: PositiveInt = 2  # L: the first state of a piece sees what wait-L would
        states: Layers = 4  # K, for each target piece

    def __init__(self, config: ModelConfig, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        self.confidence = nn.Linear(2 * config.width, 1)

    def moments(self, written: Tensor) -> Tensor:
        """[batch, states]: the units that each would see of an endless source, from those written before each piece."""
        further = torch.arange(self.options.states, device=self.device)
        return (self.options.first + written[..., None] + further).flatten(1)

    def states(
        self,
        memory: Memory,
        image: Memory,
        previous: Tensor,
        moments: Tensor,
        visible: Tensor,
        window: Window | None = None,
    ) -> tuple[Tensor, Tensor]:
        """All the states, or those at the window's positions, and for each the logit of writing there.

        `visible` is [batch, states], in source pieces. A state attends to the earlier ones that saw no more than it.
        """
        every, source = torch.arange(moments.shape[1], device=self.device), memory["newest"]
        own = window.positions if window else every.expand_as(moments)
        places, count = own // self.options.states, self.options.states
        own_mask = (every // count <= places[..., None]) & (moments[:, None] <= moments.gather(1, own)[..., None])
        seen = prefix_mask(visible.gather(1, own), source.shape[1])
        shared = self.begin(self.embed_target(previous), memory)  # a piece's states differ only in the source seen
        inputs = shared.take_along_dim(places[..., None], dim=1)
        states = self.decode(inputs, memory, image, own_mask, lambda *_: seen, window)
        means = (seen / seen.sum(2, keepdim=True)).to(source.dtype) @ source
        return states, self.confidence(torch.cat([states, means], dim=2))[..., 0].float()
