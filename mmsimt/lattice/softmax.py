"""The softmax of a chunk of cells in torch: the CPU path, and the reference for `softmax_kernel.py`."""

import torch
from torch import Tensor

TOP_TWO_GROUPS = 128


def score_rows(
    logits: Tensor,
    wide: Tensor,
    targets: Tensor,
    smoothing: float,
    consistency: float,
    log_probs: Tensor,
    best: Tensor | None,
    for_gradient: bool,
) -> None:
    """Fill `log_probs` and `best`. With `for_gradient`, turn `logits` into the gradient of -`log_probs` in them.

    `wide` is room for the logits in the type of `log_probs`, and may be `logits` itself.
    """
    wide, targets = wide.copy_(logits), targets[:, None]
    scores = wide.gather(1, targets)
    if smoothing:
        scores.lerp_(wide.mean(1, keepdim=True), smoothing)
    top = wide.amax(1, keepdim=True) if best is None else _top_two(wide)
    probs = torch.softmax(wide, 1, out=wide)
    # The best word's probability cannot underflow, so it gives the normaliser without a second exponential.
    log_normaliser = top[:, :1] - probs.amax(1, keepdim=True).log()
    log_probs.copy_((scores - log_normaliser)[:, 0])
    if best is not None:
        best.copy_(top - log_normaliser)
    if not for_gradient:
        return

    if consistency:
        first, second = probs[0::2], probs[1::2]
        difference = first - second
        first.add_(difference, alpha=consistency)
        second.sub_(difference, alpha=consistency)
    # Subtract the target distribution before rounding: a confident cell's gradient is a small difference.
    probs.scatter_(1, targets, probs.gather(1, targets) - (1 - smoothing))
    if smoothing:
        probs.sub_(smoothing / probs.shape[1])
    logits.copy_(probs)


def _top_two(logits: Tensor) -> Tensor:
    """Return `logits.topk(2).values` in one vectorised pass, which `topk` is not on a CPU."""
    depth = logits.shape[1] // TOP_TWO_GROUPS
    if depth < 2:
        return logits.topk(2).values
    grouped = logits[:, : depth * TOP_TWO_GROUPS].unflatten(1, (depth, TOP_TWO_GROUPS))
    leaders = grouped.amax(1)
    winner = leaders.argmax(1, keepdim=True)
    # The runner-up leads another group, shares the winner's group, or belongs to none.
    other_leaders = leaders.scatter_(1, winner, -torch.inf).amax(1, keepdim=True)
    winners_group = grouped.gather(2, winner[:, None].expand(-1, depth, 1))[..., 0]
    return torch.cat([other_leaders, winners_group, logits[:, depth * TOP_TWO_GROUPS :]], 1).topk(2).values
