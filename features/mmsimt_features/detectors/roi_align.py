"""RoIAlign for a CPU: a bin is a weighted sum of whole pixels, where torchvision takes one channel at a time."""

import torch
from torch import Tensor
from torch.nn import functional


def roi_align(maps: Tensor, rois: Tensor, bins: int, scale: float, sampling_ratio: int) -> Tensor:
    """torchvision.ops.roi_align with aligned=True. `rois` is [rois, 5]: the image's index, then x1, y1, x2, y2."""
    _, channels, height, width = maps.shape
    pixels = maps.permute(0, 2, 3, 1).reshape(-1, channels)
    starts, sizes = rois[:, 1:3] * scale - 0.5, (rois[:, 3:] - rois[:, 1:3]) * scale
    samples = torch.full_like(sizes, sampling_ratio) if sampling_ratio > 0 else (sizes / bins).ceil().clamp(min=1)
    pooled = maps.new_empty(len(rois), bins, bins, channels)
    for across, down in samples.unique(dim=0).long().tolist():
        group = (samples[:, 0] == across) & (samples[:, 1] == down)
        columns, column_weights = _taps(starts[group, 0], sizes[group, 0], bins, across, width)
        rows, row_weights = _taps(starts[group, 1], sizes[group, 1], bins, down, height)
        rows = rows + rois[group, 0].long()[:, None, None] * height
        # Both are [rois, bin row, bin column, row tap, column tap].
        places = rows[:, :, None, :, None] * width + columns[:, None, :, None, :]
        weights = row_weights[:, :, None, :, None] * column_weights[:, None, :, None, :]
        places, weights = (part.flatten(3).flatten(0, 2) for part in (places, weights))
        sums = functional.embedding_bag(places, pixels, mode="sum", per_sample_weights=weights)
        pooled[group] = sums.view(-1, bins, bins, channels)
    return pooled.permute(0, 3, 1, 2)


def _taps(starts: Tensor, sizes: Tensor, bins: int, samples: int, length: int) -> tuple[Tensor, Tensor]:
    """Along one axis, the two pixels around each sample point and their weights: [rois, bins, 2 * samples]."""
    steps = (torch.arange(bins * samples).view(bins, samples) + 0.5) / (bins * samples)
    points = starts[:, None, None] + sizes[:, None, None] * steps
    share = ((points >= -1) & (points <= length)) / samples
    points = points.clamp(0, length - 1)
    before, past = points.long(), points.frac()
    return torch.cat([before, (before + 1).clamp(max=length - 1)], 2), torch.cat([share * (1 - past), share * past], 2)
