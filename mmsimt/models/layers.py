"""Building blocks of the networks."""

import functools
import math
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from mmsimt.models.cache import Window
from mmsimt_common.torch_private import onednn_linear

Memory = dict[str, Tensor]  # each [batch, source pieces or regions, width]

MASK_POOL = 2048
ONEDNN_FROM = 4_000_000  # multiplications; a smaller product does not repay the set-up of its kernel
# All but cuDNN's, which torch prefers on Hopper. That plans each new shape, and hardly two batches have the same.
UNPLANNED_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@functools.cache
def _mask_pool(width: int, rate: float) -> Tensor:
    scale = torch.tensor(1 / (1 - rate), dtype=torch.bfloat16)  # rounded, so the share kept is taken from it
    return (torch.rand(MASK_POOL, width, generator=torch.Generator().manual_seed(width)) < 1 / scale.item()) * scale


def project(values: Tensor, weight: Tensor) -> Tensor:
    """`F.linear` without a bias. Large products in decoding on a CPU go to oneDNN."""
    decoding = not torch.compiler.is_compiling() and torch.is_inference_mode_enabled()
    if decoding and values.is_cpu and values.numel() * len(weight) >= ONEDNN_FROM:
        return onednn_linear(values, weight)
    return F.linear(values, weight)


class Projection(nn.Linear):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, bias=False)

    def forward(self, values: Tensor) -> Tensor:
        return project(values, self.weight)


class Dropout(nn.Module):
    """On a CPU, fresh masks would take a third of a training step, so each vector draws one from a pool."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or self.rate == 0:
            return values
        if not values.is_cpu or torch.compiler.is_compiling():
            return F.dropout(values, self.rate)
        return values * F.embedding(
            torch.randint(MASK_POOL, values.shape[:-1]), _mask_pool(values.shape[-1], self.rate)
        )


class Embedding(nn.Module):
    def __init__(self, pieces: int, width: int, word_dropout: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(pieces, width))
        if not self.weight.is_meta:  # where arithmetic costs a second of imports
            self.weight.data.normal_().mul_(width**-0.5)
        self.word_dropout = word_dropout

    def forward(self, pieces: Tensor) -> Tensor:
        vectors = F.embedding(pieces, self.weight) * math.sqrt(self.weight.shape[1])
        if self.training and self.word_dropout:
            vectors = vectors * (torch.rand(*pieces.shape, 1, device=pieces.device) >= self.word_dropout)
        return vectors


def sinusoids(length: int, width: int) -> Tensor:
    if torch.get_default_device().type == "meta":
        return torch.empty(length, width)
    angles = torch.arange(length)[:, None] * torch.logspace(0, -4, width // 2)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def attend(query: Tensor, keys_values: Tensor, heads: int, mask: Tensor | None) -> Tensor:
    """Multi-head attention. `mask` is [batch, queries or 1, keys], True where a key is seen; None is causal.

    A mask of numbers is added to the scores.
    """
    if torch.onnx.is_in_onnx_export() and mask is not None:  # ONNX's operator takes the heads where they lie
        keys, values = keys_values.chunk(2, -1)
        seen = mask if mask.shape[1] == query.shape[1] else mask.expand(-1, query.shape[1], -1)
        return torch.onnx.ops.attention(query, keys, values, seen[:, None], q_num_heads=heads, kv_num_heads=heads)[0]
    query = query.unflatten(-1, (heads, -1)).transpose(1, 2)
    keys, values = keys_values.unflatten(-1, (2, heads, -1)).permute(2, 0, 3, 1, 4)
    # On a CPU, torch's fused kernel is slow in bfloat16 and going backward: eight times slower than this with both.
    if query.is_cpu and (query.requires_grad or query.dtype == torch.bfloat16):
        seen = torch.ones(query.shape[2], keys.shape[2], dtype=torch.bool).tril()[None] if mask is None else mask
        bias = (seen if seen.is_floating_point() else torch.where(seen, 0.0, -torch.inf))[:, None].to(query.dtype)
        scores = torch.add(bias, query @ keys.contiguous().mT, alpha=query.shape[-1] ** -0.5)
        context = scores.softmax(-1) @ values
    else:
        own = None if mask is None else mask[:, None].to(query.dtype if mask.is_floating_point() else torch.bool)
        with sdpa_kernel(UNPLANNED_ATTENTION) if query.is_cuda else nullcontext():
            context = F.scaled_dot_product_attention(query, keys, values, attn_mask=own, is_causal=mask is None)
    return context.transpose(1, 2).flatten(2)


def prefix_mask(visible: Tensor, length: int) -> Tensor:
    """[..., length]: True at the first `visible` places."""
    return torch.arange(length, device=visible.device) < visible[..., None]


class MlpAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.keys = nn.Linear(width, width, bias=False)
        self.values = nn.Linear(width, width, bias=False)
        self.query = nn.Linear(width, width, bias=False)
        self.score = nn.Linear(width, 1, bias=False)

    def index(self, states: Tensor) -> Memory:
        return {"keys": self.keys(states), "values": self.values(states)}

    def forward(self, query: Tensor, memory: Memory, mask: Tensor) -> Tensor:
        """`query` is [batch, 1, width] and `mask` [batch, 1, keys]."""
        return self.shares(query, memory, mask) @ memory["values"]

    def shares(self, query: Tensor, memory: Memory, mask: Tensor) -> Tensor:
        scores = self.score((memory["keys"] + self.query(query)).tanh_()).mT
        return scores.masked_fill(~mask, -torch.inf).softmax(-1)


class Layer(nn.Module):
    """Pre-norm attention and feed-forward. It attends to its own past unless it is given keys and values."""

    def __init__(self, width: int, feed_forward: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.query = Projection(width, width)
        self.keys_values = Projection(width, 2 * width)
        self.output = Projection(width, width)
        self.feed_forward_norm = nn.LayerNorm(width)
        self.expand = Projection(width, feed_forward)
        self.contract = Projection(feed_forward, width)
        self.dropout = Dropout(dropout)

    def forward(
        self,
        states: Tensor,
        mask: Tensor | None,
        keys_values: Tensor | None = None,
        window: Window | None = None,
        name: str = "",
    ) -> Tensor:
        normed = self.attention_norm(states)
        if keys_values is None:
            own = self.keys_values(normed)
            keys_values = window.extend(name, own) if window else own
        states = states + self.dropout(self.output(attend(self.query(normed), keys_values, self.heads, mask)))
        return states + self.dropout(self.contract(F.relu(self.expand(self.feed_forward_norm(states)))))

    def shares(self, states: Tensor, mask: Tensor, keys_values: Tensor) -> Tensor:
        """[batch, queries, keys]: its attention, as the mean of the heads."""
        query = self.query(self.attention_norm(states)).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        keys = keys_values.unflatten(-1, (2, self.heads, -1))[:, :, 0].permute(0, 2, 3, 1)
        return (query @ keys * query.shape[-1] ** -0.5).masked_fill(~mask[:, None], -torch.inf).softmax(-1).mean(1)


def compile_layers(network: nn.Module) -> None:
    """They share one compiled form, for any size of batch. A copy of the network, as for validation, has none."""
    for module in network.modules():
        if isinstance(module, Layer):
            module.compile(dynamic=True)
