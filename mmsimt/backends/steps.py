"""The steps of decoding as functions of tensors alone, which is what can be exported. They call the network's modules.

Every input is named. `cached/NAME` is a cache with its rows and positions flattened, of which `cells` [batch, length]
picks each row's. `keys` has the positions of those cells, and then of the new pieces. `image/NAME` is what the fusion
saw. An output `new/NAME` goes into that cache.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmsimt.backends.prediction import OutputPieces, Prediction
from mmsimt.models.cache import Window
from mmsimt.models.model import Model

Named = dict[str, Tensor]
StepFunction = Callable[["Steps", Named], Named]


class _Halves(NamedTuple):
    """Stands for keys and values side by side, which attention would only copy apart again."""

    keys: Tensor
    values: Tensor

    @classmethod
    def read(cls, cache: Tensor, cells: Tensor) -> "_Halves":
        halves = cache.view(-1, cache.shape[1] // 2)
        return cls(F.embedding(2 * cells, halves), F.embedding(2 * cells + 1, halves))

    def chunk(self, *_: int) -> "_Halves":
        return self


class _AppendingWindow(Window):
    """It changes no cache: the new pieces attend to a copy of what is cached, and to each other."""

    def __init__(self, inputs: Named) -> None:
        self.inputs = inputs
        self.new: Named = {}
        self.positions = inputs["positions"]
        self.mask = inputs["keys"][:, None, :] <= self.positions[:, :, None]

    def extend(self, name: str, values: Tensor) -> Any:
        self.new[f"new/{name}"] = values
        earlier = _Halves.read(self.inputs[f"cached/{name}"], self.inputs["cells"])
        return _Halves._make(torch.cat(both, dim=1) for both in zip(earlier, values.chunk(2, -1), strict=True))


class Steps(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network = network = model.network
        self.output = OutputPieces(model.vocabularies.target, model.output.pieces, network.device)
        self.register_buffer("output_weight", self.output.select(network.output_weight.detach()).clone())

    def forward(self, step: StepFunction, inputs: Named) -> Named:
        return step(self, inputs)

    def encode(self, inputs: Named) -> Named:
        window = _AppendingWindow(inputs)
        memory = self.network.encode(inputs["pieces"], _under("image/", inputs), window)
        return window.new | {f"memory/{name}": values for name, values in memory.items()}

    def query(self, inputs: Named) -> Named:
        window = _AppendingWindow(inputs)
        return {"query": self.network.query(inputs["pieces"], None, window)} | window.new

    def join(self, inputs: Named) -> Named:
        caches, cells = _under("cached/", inputs), inputs["cells"]
        memory: dict[str, Any] = {"newest": F.embedding(cells, caches.pop("newest"))}
        memory |= {name: _Halves.read(cache, cells) for name, cache in caches.items()}
        states = self.network.join(memory, _under("image/", inputs), inputs["query"], inputs["visible"])[:, 0]
        return {"states": states, "logits": F.linear(self.network.readout(states), self.get_buffer("output_weight"))}

    def writing(self, inputs: Named) -> Named:
        scores = inputs["scores"].clone()
        best = Prediction(inputs["states"], scores, inputs["barred"], self.output, chosen=inputs["places"]).best
        return {"writing": self.network.heads["action"](inputs["states"], best, inputs["lag"])}

    @torch.no_grad()
    def examples(self, feature_width: int) -> dict[str, tuple[StepFunction, Named]]:
        """Each graph's step and inputs. A size that may vary is over 1 here, and unlike the others."""
        network, batch, width = self.network, 3, self.network.config.width

        def integers(*shape: int) -> Tensor:
            return torch.ones(batch, *shape, dtype=torch.int64)

        def window(layers: int, new: int) -> Named:
            lengths = {"pieces": new, "positions": new, "keys": 7 + new, "cells": 7}
            caches = {f"cached/layer{depth}": torch.zeros(11, 2 * width) for depth in range(layers)}
            return caches | {name: integers(length) for name, length in lengths.items()}

        seen = network.see(torch.zeros(batch, 13, feature_width), integers()) if feature_width else {}
        image = {f"image/{name}": values for name, values in seen.items()}
        usual = {} if network.fusion.added_later else image
        source, target = window(network.config.encoder_layers, 5) | usual, window(network.config.target_layers, 1)
        memory = network.encode(integers(5), seen)
        cell = {f"cached/{name}": torch.zeros(11, values.shape[2]) for name, values in memory.items()}
        cell |= {"cells": integers(7), "query": torch.zeros(batch, 1, width), "visible": integers(1)}
        examples: dict[str, tuple[StepFunction, Named]] = {
            "encode": (Steps.encode, source),
            "query": (Steps.query, target),
            "join": (Steps.join, cell | usual),
        }
        if image and not usual:
            examples["join-pictured"] = Steps.join, cell | image
        if "action" in network.heads:
            logits = torch.zeros(batch, len(self.get_buffer("output_weight")))
            prediction = self.output.prediction(torch.zeros(batch, width), logits, None)
            numbers = {name: getattr(prediction, name) for name in ("states", "scores", "barred", "places")}
            examples["writing"] = Steps.writing, numbers | {"lag": integers()}
        return examples


def _under(prefix: str, named: Named) -> Named:
    return {name.removeprefix(prefix): values for name, values in named.items() if name.startswith(prefix)}
