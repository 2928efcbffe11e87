"""The GRU models of Caglayan et al. (2020): text only, DEC-OD and DEC-OC (`attention`), and ENC-OD (`encoder`)."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from mmsimt.config.schema import ModelConfig
from mmsimt.models.cache import Window
from mmsimt.models.fusions.regions import DecoderAttention
from mmsimt.models.layers import Dropout, Memory, MlpAttention, prefix_mask
from mmsimt.models.network import Network, Sizes


class GruCell(nn.Module):
    """`nn.GRUCell` with the input's projection apart, so that it is computed for all steps at once."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(inputs, 3 * width)
        self.recur = nn.Linear(width, 3 * width)

    def forward(self, projected: Tensor, hidden: Tensor) -> Tensor:
        sizes = [2 * hidden.shape[-1], hidden.shape[-1]]
        input_gates, input_new = projected.split(sizes, -1)
        hidden_gates, hidden_new = self.recur(hidden).split(sizes, -1)
        reset, keep = (input_gates + hidden_gates).sigmoid().chunk(2, -1)
        return torch.lerp(torch.addcmul(input_new, reset, hidden_new).tanh(), hidden, keep)


class ConditionalGru(Network):
    """S(i,j) is [second decoder GRU; context; previous piece]. It feeds the next step, so it depends on the path."""

    own_fusions: ClassVar = {"attention": DecoderAttention, "concat": None, "prior": None, "adapter": None}

    def __init__(self, config: ModelConfig, sizes: Sizes) -> None:
        super().__init__(config, sizes, config.embedding)
        width, embedding = config.width, config.embedding
        self.dropout = Dropout(config.dropout)
        self.encoder = nn.ModuleList(
            GruCell(width if depth else embedding, width) for depth in range(config.encoder_layers)
        )
        self.encoder_norm = nn.LayerNorm(width)
        self.first = GruCell(embedding, width)
        self.text_attention = MlpAttention(width)
        self.second = GruCell(width, width)
        self.state_width = 2 * width + embedding
        self.output = nn.Linear(self.state_width, embedding)
        self.fusion = self.make_fusion(sizes)

    def encode(self, source: Tensor, image: Memory, window: Window | None = None) -> Memory:
        states = self.dropout(self.embed_source(source))
        for depth, cell in enumerate(self.encoder):
            states = self._recur(cell, states, window, f"layer{depth}")  # type: ignore[arg-type]
        return self.text_attention.index(self.fusion.into_source(self.dropout(self.encoder_norm(states)), image))

    def query(self, previous: Tensor, states: Tensor | None, window: Window | None = None) -> Tensor:
        embedded = self.target_embedding(previous)
        hidden = self._start(embedded) if states is None else states[..., : self.config.width]
        return torch.cat([self.first(self.first.project(embedded), hidden), embedded], dim=-1)

    def join(self, memory: Memory, image: Memory, query: Tensor, visible: Tensor) -> Tensor:
        hidden, embedded = query.tensor_split([self.config.width], dim=-1)
        return torch.cat([*self._attend(memory, image, hidden, visible), embedded], dim=-1)

    def path_states(self, memory: Memory, image: Memory, previous: Tensor, visible: Tensor) -> Tensor:
        embedded = self.target_embedding(previous)
        projected = self.first.project(embedded)
        hidden, steps = self._start(projected), []
        for step, seen in zip(projected.split(1, dim=1), visible.split(1, dim=1), strict=True):
            hidden, context = self._attend(memory, image, self.first(step, hidden), seen)
            steps.append((hidden, context))
        outputs = [torch.cat(part, dim=1) for part in zip(*steps, strict=True)]
        return torch.cat([*outputs, embedded.to(hidden.dtype)], dim=-1)

    def attention(self, memory: Memory, image: Memory, query: Tensor, visible: Tensor) -> Tensor:
        mask = prefix_mask(visible, memory["keys"].shape[1])
        return self.text_attention.shares(query[..., : self.config.width], memory, mask)

    def readout(self, states: Tensor) -> Tensor:
        return self.dropout(self.output(states).tanh())

    def _attend(self, memory: Memory, image: Memory, hidden: Tensor, visible: Tensor) -> tuple[Tensor, Tensor]:
        context = self.text_attention(hidden, memory, prefix_mask(visible, memory["keys"].shape[1]))
        context = self.fusion.into_state(context, hidden, image)
        return self.second(self.second.project(context), hidden), context

    def _start(self, like: Tensor) -> Tensor:
        return like.new_zeros(len(like), 1, self.config.width)

    def _recur(self, cell: GruCell, inputs: Tensor, window: Window | None, name: str) -> Tensor:
        projected = cell.project(inputs)
        states = [self._start(projected)]
        if window and name in window.cache:
            first = window.positions[:, 0]
            states[0] = (window.cache.at(name, window.rows, (first - 1).clamp(min=0)) * (first > 0)[:, None])[:, None]
        for step in projected.split(1, dim=1):
            states.append(cell(step, states[-1]))
        outputs = torch.cat(states[1:], dim=1)
        if window:
            window.write(name, outputs)
        return outputs
