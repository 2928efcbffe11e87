"""Faster matrix products for a frozen model on a CPU."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmsimt_common.torch_private import onednn_linear, onednn_packed

MOST_COPIED = 1_000_000_000  # parameters; a larger model's weights are not kept twice


class _FastLinear:
    def __init__(self, layer: nn.Linear, packs: bool) -> None:
        self.layer, self.packs = layer, packs
        self._packed: tuple[torch.dtype, Tensor, Tensor | None] | None = None

    def __call__(self, values: Tensor) -> Tensor:
        layer = self.layer
        if not values.is_cpu or not self.packs:
            return F.linear(values, layer.weight, layer.bias)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else layer.weight.dtype
        packed = self._packed
        if packed is None or packed[0] != dtype:
            bias = None if layer.bias is None else layer.bias.to(dtype)
            packed = self._packed = dtype, onednn_packed(layer.weight.to(dtype)), bias
        return onednn_linear(values.to(dtype), *packed[1:])


def speed_up_linear_layers(model: nn.Module) -> None:
    """Its weights must never change again."""
    packs = sum(parameter.numel() for parameter in model.parameters()) <= MOST_COPIED
    for layer in model.modules():
        if type(layer) is nn.Linear:
            layer.forward = _FastLinear(layer, packs)  # type: ignore[assignment]
