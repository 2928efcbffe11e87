"""Each source piece opens a chunk of slots, which are all filled at once with pieces or blanks."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from mmsimt.config.schema import MAX_PIECES, Count, ModelConfig
from mmsimt.models.layers import Memory, prefix_mask, sinusoids
from mmsimt.models.network import Sizes
from mmsimt.rivals.interleaved import Interleaved
from mmsimt.rivals.nast.backend import NastBackend


class NastNetwork(Interleaved):
    """The blank is the padding piece."""

    backend = NastBackend
    needs_objective = "nast"
    slot_positions: Tensor

    class Options(Interleaved.Options):
        slots: Annotated[int, Field(ge=1, le=8)] = 3  # in a chunk
        lookahead: Count = 0  # k: the later source pieces that a chunk waits for

    def __init__(self, config: ModelConfig, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        positions = sinusoids(self.options.slots * (MAX_PIECES + 1), config.width)
        self.register_buffer("slot_positions", positions, persistent=False)

    def slot_states(
        self, memory: Memory, image: Memory, arrived: Tensor, glanced: tuple[Tensor, Tensor] | None = None
    ) -> Tensor:
        """[batch, slots, width]. A slot sees its own chunk and the earlier ones.

        `glanced` is two [batch, slots]: the right pieces, and the slots that are shown theirs.
        """
        source, slots = memory["newest"], self.options.slots
        inputs = source.repeat_interleave(slots, dim=1)
        if glanced:
            inputs = torch.where(glanced[1][..., None], self.target_embedding(glanced[0]), inputs)
        chunks = torch.arange(inputs.shape[1], device=self.device) // slots
        seen = prefix_mask(torch.minimum(chunks + 1 + self.options.lookahead, arrived[:, None]), source.shape[1])
        own_mask = (chunks <= chunks[:, None])[None]
        states = self.begin(inputs + self.slot_positions[: inputs.shape[1]], memory, own_mask)
        return self.decode(states, memory, image, own_mask, lambda *_: seen)
