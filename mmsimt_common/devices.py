"""Which device to compute on."""

import ctypes
import functools
import gc
import math
import os
import sys
import warnings
from importlib.util import find_spec

import torch
from torch import Tensor

from mmsimt_common.errors import UserError
from mmsimt_common.torch_private import cpu_multiplies_bfloat16


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or else a GPU if there is one. Under torchrun, `cuda` means this process's own GPU."""
    if name is None or name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        present.append("mps")
    if name not in present:
        raise UserError(f"There is no device {name!r} here. Devices: {', '.join(present)}")
    return torch.device(name)


def fast_half(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 matrices natively. Emulated, that is slower than float32."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and cpu_multiplies_bfloat16()


def matmul_dtype(left: Tensor, right: Tensor) -> torch.dtype:
    """The type in which their product would be computed here, under autocast or not."""
    dtype, device = torch.promote_types(left.dtype, right.dtype), left.device.type
    if dtype != torch.float64 and torch.is_autocast_enabled(device):
        return torch.get_autocast_dtype(device)
    return dtype


def uses_triton(tensor: Tensor) -> bool:
    return tensor.is_cuda and _triton_runs()


@functools.cache
def _triton_runs() -> bool:
    """Triton builds its launcher at first use, for which a machine may lack the C compiler or Python's headers."""
    if find_spec("triton") is None:
        return False
    import triton

    try:
        triton.runtime.driver.active.get_current_device()
    except Exception as error:  # the compiler's failures come as several types
        warnings.warn(f"Triton cannot run here ({error}), so training uses torch, which is slower.", stacklevel=2)
        return False
    return True


def host_memory() -> float:
    """In bytes; without end where the system does not say."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf


def release_memory() -> None:
    """Tensors of ever new sizes leave gigabytes of holes in glibc's heap, which it does not give back by itself."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
