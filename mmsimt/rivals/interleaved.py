"""The decoder that the rivals share."""

from collections.abc import Callable
from typing import Any, ClassVar

from torch import Tensor

from mmsimt.backends.replaying import ReplayingBackend
from mmsimt.models.layers import Memory
from mmsimt.models.transformer import Transformer


class Interleaved(Transformer):
    """The Transformer's layers, and so its size, in the usual order: attention to the target, then to the source.

    A state therefore depends on what the states before it saw.
    """

    scores_any_cell = False
    backend: ClassVar[Any] = ReplayingBackend

    def decode(
        self,
        states: Tensor,
        memory: Memory,
        image: Memory,
        own_mask: Tensor | None,
        source_mask: Callable[[int, Tensor], Tensor],
    ) -> Tensor:
        """`own_mask` is None for causal attention. `source_mask` is given the depth and that layer's input."""
        states = self.dropout(states.to(memory["newest"].dtype))
        for depth in range(max(len(self.tower), len(self.joiner))):
            if depth < len(self.tower):
                states = self.tower[depth](states, own_mask)
            if depth < len(self.joiner):
                states = self.fusion.into_layer(states, depth, image)
                states = self.joiner[depth](states, source_mask(depth, states), memory[f"joiner{depth}"])
        states = self.norm(states)
        return self.fusion.into_state(states, states, image)

    def embed_target(self, previous: Tensor) -> Tensor:
        return self.target_embedding(previous) + self.positions[: previous.shape[1]]

    def readout(self, states: Tensor) -> Tensor:
        """A state may have a further number at its end, for the policy."""
        return states[..., : self.config.width]
