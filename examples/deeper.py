"""An architecture: the Transformer, with further feed-forward layers on each state."""

from pydantic import PositiveInt
from torch import Tensor, nn

from mmsimt.config.schema import ModelConfig
from mmsimt.models.layers import Memory
from mmsimt.models.network import Sizes
from mmsimt.models.transformer import Transformer


class Deeper(Transformer):
    class Options(Transformer.Options):
        layers: PositiveInt = 1

    def __init__(self, config: ModelConfig, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        self.further = nn.ModuleList(nn.Linear(config.width, config.width) for _ in range(self.options.layers))

    def join(self, memory: Memory, image: Memory, query: Tensor, visible: Tensor) -> Tensor:
        states = super().join(memory, image, query, visible)
        for layer in self.further:
            states = states + layer(states).tanh()
        return states
