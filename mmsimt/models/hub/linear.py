"""Faster matrix products for a frozen model on a CPU."""

import os
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmsimt_common.torch_private import half_linear, onednn_linear, onednn_packed

MOST_COPIED = 1_000_000_000  # parameters; a larger model's weights are not kept twice
FINEST = 2**-24  # float16's step near 0, which is less than float32 loses in a sum
KEPT_KERNELS = "64"  # the usual 1,024 take much memory


class _FastLinear:
    def __init__(self, layer: nn.Linear, packs: bool) -> None:
        self.layer, self.packs = layer, packs
        self._packed: tuple[torch.dtype, Callable[[Tensor], Tensor]] | None = None

    def __call__(self, values: Tensor) -> Tensor:
        layer = self.layer
        if not values.is_cpu or not self.packs:
            return F.linear(values, layer.weight, layer.bias)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else layer.weight.dtype
        packed = self._packed
        if packed is None or packed[0] != dtype:
            packed = self._packed = dtype, _pack(layer, dtype)
        return packed[1](values.to(dtype))


def _pack(layer: nn.Linear, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """Many models were trained in 16 bits. Their weights lose nothing in float16, and a step reads half the bytes."""
    weight, bias = layer.weight.to(dtype), None if layer.bias is None else layer.bias.to(dtype)
    fits = dtype == torch.float32 and (weight.half() - weight).abs_().max() <= FINEST
    return (half_linear(weight, bias) if fits else None) or partial(
        onednn_linear, weight=onednn_packed(weight), bias=bias
    )


def speed_up_linear_layers(model: nn.Module) -> None:
    """Its weights must never change again."""
    packs = sum(parameter.numel() for parameter in model.parameters()) <= MOST_COPIED
    for layer in model.modules():
        if type(layer) is nn.Linear:
            layer.forward = _FastLinear(layer, packs)  # type: ignore[assignment]


def keep_few_kernels() -> None:
    """For work in which hardly a shape comes twice. It has no effect after the process's first product in oneDNN."""
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):  # oneDNN's, and torch's own of it
        os.environ.setdefault(cache, KEPT_KERNELS)
