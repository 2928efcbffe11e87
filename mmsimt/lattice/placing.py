"""Chooses the few cells of a lattice that are worth scoring.

Each row is first scored at its probes, and straight lines between those estimate the rest. The posterior of that
estimate then says where more cells would matter.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from mmsimt.lattice.diagonal import band
from mmsimt.lattice.likelihood import posteriors

LEADS = (-2, 1)  # of the probes near the diagonal, in source words; one more has read everything, so no lag is cut off
PROBES = len(LEADS) + 1
RARE = 1e-4  # a chance of a visit that is worth nothing
LEAST_DOUBT = 0.1  # nats; between two equal scores, the write logit is still unknown


def probes(source_lengths: Tensor, target_lengths: Tensor, n: int) -> Tensor:
    """Return [batch, n, PROBES]: 0-based columns that never fall along a row. Two may be the same."""
    near = [band(source_lengths, target_lengths, n, 1, lead) for lead in LEADS]
    return torch.cat([*near, (source_lengths - 1)[:, None, None].expand(-1, n, 1)], dim=2)


def worth_scoring(token_log_probs: Tensor, source_lengths: Tensor, target_lengths: Tensor, log_prior: Tensor) -> Tensor:
    """Return [batch, n, m]: the chance that a path visits a cell that is still -inf, times the doubt about its score.

    The policy is taken to toss a coin, since a frozen translator's cells are chosen before its head has learned.
    """
    left, right, share, between = _neighbours(token_log_probs)
    estimate = torch.lerp(left, right, share).masked_fill(~between, -torch.inf)
    tosses = torch.zeros_like(token_log_probs).masked_fill(~between, -torch.inf)
    writes = posteriors(estimate, tosses, source_lengths, target_lengths, log_prior)
    written = writes.cumsum(2)
    visits = F.pad(written[:, :-1], (0, 0, 1, 0), value=1) - written + writes
    return visits * (LEAST_DOUBT + (right - left).abs()) * (between & token_log_probs.isneginf() & (visits > RARE))


def _neighbours(values: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The nearest known values on each side, how far a cell lies from the first, and whether it has both."""
    m, known = values.shape[2], ~values.isneginf()
    columns = torch.arange(m, device=values.device)
    left = torch.where(known, columns, -1).cummax(2).values
    right = torch.where(known, columns, m).flip(2).cummin(2).values.flip(2)
    finite = values.masked_fill(~known, 0)
    before, after = (finite.gather(2, side.clamp(0, m - 1)) for side in (left, right))
    share = (columns - left).to(values.dtype) / (right - left).clamp(min=1)
    return before, after, share, (left >= 0) & (right < m)
