"""Preferences for the lattice's diagonal: the Poisson prior, which is soft, and the band, which is hard."""

import math

import torch
from torch import Tensor

from mmsimt.lattice.cells import check_lengths, sentence_cells


def poisson_log_tail(distance: Tensor, rate: float, dtype: torch.dtype = torch.float32) -> Tensor:
    """Return log P(Poisson(`rate`) >= `distance`) for a tensor of integers; 0 where `distance` <= 0."""
    if not 0 < rate < math.inf:
        raise ValueError(f"rate must be positive and finite, not {rate}")
    if distance.is_floating_point():
        raise ValueError(f"distance must hold integers, not {distance.dtype}")
    # Enough terms to pass the mode by ten standard deviations; the rest is below float64's precision.
    terms = torch.arange(int(rate + 10 * math.sqrt(rate)) + 20, device=distance.device, dtype=_widest(distance))
    counts = distance.clamp(min=0)[..., None] + terms
    tail = (counts * math.log(rate) - rate - torch.lgamma(counts + 1)).logsumexp(-1)
    return torch.where(distance > 0, tail.clamp(max=0), 0).to(dtype)


def poisson_log_prior(
    source_lengths: Tensor,
    target_lengths: Tensor,
    rate: float = 3.0,
    offset: float = 3.0,
    shape: tuple[int, int] | None = None,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """Return log P(Poisson(`rate`) >= floor(i - j m/n - `offset` + 1/2)) as [batch, target, source]; 0 in the padding.

    `shape` is the padded (target, source) size. Without it the longest lengths are used, which waits for a GPU.
    """
    check_lengths(source_lengths=source_lengths, target_lengths=target_lengths)
    n, m = (int(target_lengths.max()), int(source_lengths.max())) if shape is None else shape
    device = source_lengths.device
    distance = torch.arange(1, m + 1, device=device) - _diagonal(source_lengths, target_lengths, n, offset)[..., None]
    distance = distance.clamp(min=0) * sentence_cells(source_lengths, target_lengths, n, m)
    every_distance = torch.arange(m + max(0, math.ceil(-offset)) + 1, device=device)
    return poisson_log_tail(every_distance, rate, dtype)[distance]


def band(source_lengths: Tensor, target_lengths: Tensor, n: int, width: int, lead: float) -> Tensor:
    """Return [batch, n, width]: consecutive 0-based columns per row, from source position j m/n + `lead`.

    The band stays inside the sentence, never moves left, and ends on the last source word, so a complete path
    always exists. A sentence shorter than `width` gets columns 0 to width - 1: mask those past its end.
    """
    check_lengths(source_lengths=source_lengths, target_lengths=target_lengths)
    if width < 1:
        raise ValueError(f"width must be at least 1, not {width}")
    device = source_lengths.device
    rightmost = (source_lengths[:, None] - width).clamp(min=0)
    start = (_diagonal(source_lengths, target_lengths, n, lead) - 1).clamp(min=0).minimum(rightmost)
    start = torch.where(torch.arange(1, n + 1, device=device) < target_lengths[:, None], start, rightmost)
    return start[..., None] + torch.arange(width, device=device)


def _diagonal(source_lengths: Tensor, target_lengths: Tensor, n: int, shift: float) -> Tensor:
    """Return [batch, n]: j m/n + `shift`, with halves rounded down so that distances from it round up."""
    if not -math.inf < shift < math.inf:
        raise ValueError(f"the offset from the diagonal must be finite, not {shift}")
    rows = torch.arange(1, n + 1, device=source_lengths.device)
    pieces = target_lengths[:, None].clamp(min=1)
    # The margin keeps a decimal shift such as 0.1, which binary cannot hold, on the right side of a tie.
    scaled_shift = (pieces.to(_widest(pieces)) * (0.5 - shift) + 1e-9).floor().long()
    return -((scaled_shift - rows * source_lengths[:, None]) // pieces)


def _widest(tensor: Tensor) -> torch.dtype:
    return torch.float32 if tensor.device.type == "mps" else torch.float64  # Apple's GPUs have no float64
