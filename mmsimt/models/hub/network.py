"""What mmsimt learns and stores for a pretrained translator: heads and a fusion, but none of its weights."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmsimt.config.schema import ModelConfig
from mmsimt.models.heads import HIDDEN, Head, Heads
from mmsimt.models.network import Network, Sizes

if TYPE_CHECKING:
    from mmsimt.models.hub.runners import Runner

WATCHED_LAYERS = 4
NEWEST_WORDS = 4
SIGNALS = 9 + WATCHED_LAYERS * (3 + 2 * NEWEST_WORDS)  # as `backends.signals` makes them
CHANGES = 8
SUMMARY = 16


class SignalHead(Head):
    """GSiMT's write logit, from a few numbers and narrow views of the state and of the newest source word."""

    class Options(Head.Options):
        compares: bool = False  # it also sees what the newest word changed, which costs a second row in each step

    def __init__(self, network: Network, options: Any) -> None:
        super().__init__(network, options)
        self.state = nn.Linear(network.state_width, SUMMARY, bias=False)
        self.newest = nn.Linear(network.embedding_width, SUMMARY, bias=False)
        self.dropout = nn.Dropout(0.3)
        self.hidden = nn.Linear(SIGNALS + CHANGES * options.compares + 2 * SUMMARY, HIDDEN)
        self.output = nn.Linear(HIDDEN, 1)

    def forward(self, states: Tensor, newest: Tensor, signals: Tensor) -> Tensor:
        views = [
            self.dropout(layer(F.layer_norm(values.float(), values.shape[1:])))
            for layer, values in ((self.state, states), (self.newest, newest))
        ]
        return self.output(F.relu(self.hidden(torch.cat([signals, *views], dim=1))))[:, 0]


class PretrainedNetwork(Network):
    """The runner is not a module, so the translator's weights are in no state dict, checkpoint or optimiser."""

    own_heads: ClassVar = {"action": SignalHead}

    def __init__(self, config: ModelConfig, sizes: Sizes, runner: "Runner") -> None:
        nn.Module.__init__(self)
        self.config, self.options, self.runner = config, self.Options(), runner
        self.state_width = runner.model.get_output_embeddings().in_features
        self.embedding_width = runner.model.get_input_embeddings().embedding_dim
        self.limits = runner.limits
        self.heads, self.fusion = Heads(), self.make_fusion(sizes)

    @property
    def device(self) -> torch.device:
        return self.runner.model.device

    def embed_source(self, pieces: Tensor) -> Tensor:
        weight = self.runner.model.get_input_embeddings().weight
        return F.embedding(pieces.clamp(max=len(weight) - 1), weight)  # the end and padding are not the model's

    def to(self, *arguments: Any, **keywords: Any) -> Self:
        self.runner.model.to(*arguments, **keywords)
        return super().to(*arguments, **keywords)
