"""The ordinary decoder, which the rivals extend."""

from collections.abc import Callable
from typing import Any, ClassVar

from torch import Tensor

from mmsimt.backends.replaying import ReplayingBackend
from mmsimt.models.cache import Window
from mmsimt.models.layers import Memory, prefix_mask
from mmsimt.models.transformer import Transformer


class Interleaved(Transformer):
    """The Transformer's layers, and so its size, in the usual order: attention to the target, then to the source.

    A state therefore depends on what the states before it saw.
    """

    scores_any_cell = False
    backend: ClassVar[Any] = ReplayingBackend

    def path_states(self, memory: Memory, image: Memory, previous: Tensor, visible: Tensor) -> Tensor:
        seen = prefix_mask(visible, memory["newest"].shape[1])
        return self.decode(self.begin(self.embed_target(previous), memory), memory, image, None, lambda *_: seen)

    def embed_target(self, previous: Tensor) -> Tensor:
        return self.target_embedding(previous) + self.positions[: previous.shape[1]]

    def begin(self, inputs: Tensor, memory: Memory, own_mask: Tensor | None = None) -> Tensor:
        """The first layer, which has not met the source. `own_mask` is None for causal attention."""
        return self.tower[0](self.dropout(inputs.to(memory["newest"].dtype)), own_mask)

    def decode(
        self,
        states: Tensor,
        memory: Memory,
        image: Memory,
        own_mask: Tensor | None,
        source_mask: Callable[[int, Tensor], Tensor],
        window: Window | None = None,
    ) -> Tensor:
        """The layers after `begin`. `source_mask` is given the depth and that layer's input."""
        for depth in range(max(len(self.tower), len(self.joiner))):
            if 0 < depth < len(self.tower):
                states = self.tower[depth](states, own_mask, window=window, name=f"layer{depth}")
            if depth < len(self.joiner):
                states = self.fusion.into_layer(states, depth, image)
                states = self.joiner[depth](states, source_mask(depth, states), memory[f"joiner{depth}"])
        states = self.norm(states)
        return self.fusion.into_state(states, states, image)

    def readout(self, states: Tensor) -> Tensor:
        """A state may have a further number at its end, for the policy."""
        return states[..., : self.config.width]
