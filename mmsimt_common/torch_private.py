"""Every call to a part of torch that is not documented. Where one is missing, a public call does the same work."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

_ONEDNN = torch.backends.mkldnn.is_available()
_linear = getattr(torch.ops.mkldnn, "_linear_pointwise", None) if _ONEDNN else None
_pack = getattr(torch.ops.mkldnn, "_reorder_linear_weight", None) if _linear else None
_FBGEMM = "fbgemm" in torch.backends.quantized.supported_engines
_half_linear = getattr(torch.ops.quantized, "linear_dynamic_fp16", None) if _FBGEMM else None
_convolution = getattr(torch, "mkldnn_convolution", None) if _ONEDNN else None
_multiply_each = getattr(torch, "_foreach_mul_", None)
_add_each = getattr(torch, "_foreach_add_", None)
_bfloat16_tests = [getattr(torch.cpu, name, None) for name in ("_is_avx512_bf16_supported", "_is_amx_tile_supported")]


def onednn_linear(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear` on a CPU, without a gradient. On AMD's processors, oneDNN is twice as fast as MKL."""
    return _linear(values, weight, bias, "none", [], "") if _linear else F.linear(values, weight, bias)


def onednn_packed(weight: Tensor) -> Tensor:
    """A copy in the layout that `onednn_linear` would otherwise make at each call."""
    return _pack(weight, 32) if _pack else weight


def half_linear(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor] | None:
    """`F.linear` in float32 on a CPU, from weights that are kept in float16. None where torch cannot do that."""
    if _half_linear is None or torch.backends.quantized.engine not in ("x86", "fbgemm"):
        return None
    packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
    return lambda values: _half_linear(values, packed)


def onednn_convolution(maps: Tensor, weight: Tensor, bias: Tensor | None, stride: Sequence[int], groups: int) -> Tensor:
    """`F.conv2d` on a CPU, without padding."""
    if _convolution:
        return _convolution(maps, weight, bias, (0, 0), stride, (1, 1), groups)
    return F.conv2d(maps, weight, bias, stride, groups=groups)


def scale_and_add_(tensors: list[Tensor], factor: float, updates: Sequence[Tensor], alpha: float) -> None:
    """Each tensor becomes `factor` times itself plus `alpha` times its update, in two launches for all."""
    if _multiply_each and _add_each:
        _multiply_each(tensors, factor)
        _add_each(tensors, updates, alpha=alpha)
        return
    for tensor, update in zip(tensors, updates, strict=True):
        tensor.mul_(factor).add_(update, alpha=alpha)


def cpu_multiplies_bfloat16() -> bool:
    if tests := [test for test in _bfloat16_tests if test]:
        return any(test() for test in tests)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
