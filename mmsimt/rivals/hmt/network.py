"""Several states for each target piece, each of which has seen one source piece more than the one before."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from mmsimt.config.schema import Layers, ModelConfig
from mmsimt.models.layers import Memory, prefix_mask
from mmsimt.models.network import Sizes
from mmsimt.rivals.interleaved import Interleaved


class HmtNetwork(Interleaved):
    class Options(Interleaved.Options):
        first: PositiveInt = 2  # L: the source pieces that the first state of the first target piece sees
        states: Layers = 4  # K, for each target piece

    def __init__(self, config: ModelConfig, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        self.confidence = nn.Linear(2 * config.width, 1)

    def moments(self, length: int) -> Tensor:
        """[target pieces, states]: the source pieces that each would see of an endless source."""
        places = torch.arange(length, device=self.device)
        return self.options.first + places[:, None] + torch.arange(self.options.states, device=self.device)

    def every_state(self, memory: Memory, image: Memory, previous: Tensor, arrived: Tensor) -> tuple[Tensor, Tensor]:
        """[batch, target pieces, states, width], and for each the logit of writing there.

        `arrived` is [batch], in source pieces. A state attends to the earlier ones that saw no more than it does.
        """
        length, count, source = previous.shape[1], self.options.states, memory["newest"]
        moments = self.moments(length).flatten()
        places = torch.arange(length, device=self.device).repeat_interleave(count)
        own_mask = ((places <= places[:, None]) & (moments <= moments[:, None]))[None]
        seen = prefix_mask(torch.minimum(moments, arrived[:, None]), source.shape[1])
        inputs = self.embed_target(previous).repeat_interleave(count, dim=1)
        states = self.decode(inputs, memory, image, own_mask, lambda *_: seen)
        means = (seen / seen.sum(2, keepdim=True)).to(source.dtype) @ source
        logits = self.confidence(torch.cat([states, means], dim=2))[..., 0].float()
        return states.unflatten(1, (length, count)), logits.unflatten(1, (length, count))

    def path_states(self, memory: Memory, image: Memory, previous: Tensor, visible: Tensor) -> Tensor:
        """Each piece's state that has seen the most of what is visible, and after it the chance of writing."""
        states, logits = self.every_state(memory, image, previous, visible.amax(1))
        spare, last = visible - self.moments(previous.shape[1])[:, 0], self.options.states - 1
        chosen = spare.clamp(0, last)[..., None]
        chance = logits.gather(2, chosen).sigmoid().masked_fill(chosen == last, 1).masked_fill(spare[..., None] < 0, -1)
        own = states.gather(2, chosen[..., None].expand(-1, -1, -1, states.shape[3]))[:, :, 0]
        return torch.cat([own, chance.to(own.dtype)], dim=2)
