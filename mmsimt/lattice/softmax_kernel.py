"""`softmax.score_rows` in Triton. It reads the logits once, and once more for their gradient."""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 2048
ALIGNMENT = 64  # of a row of logits, without which neither the products nor the loads are vectorised


def score_rows(
    logits: Tensor,
    vocab: int,
    targets: Tensor,
    smoothing: float,
    consistency: float,
    log_probs: Tensor,
    best: Tensor | None,
    for_gradient: bool,
) -> None:
    """The columns past `vocab` are padding, whose gradient is 0. All tensors are contiguous."""
    twins = 2 if consistency else 1
    arguments = logits, targets, log_probs, best, vocab, logits.shape[1], float(smoothing), float(consistency)
    with torch.cuda.device_of(logits):
        softmax_kernel[(len(logits) // twins,)](*arguments, TWINS=twins, BLOCK=BLOCK, GRADIENT=for_gradient)


@triton.jit(do_not_specialize=["vocab"], do_not_specialize_on_alignment=["targets", "log_probs", "best"])
def softmax_kernel(  # type: ignore[no-untyped-def]
    logits, targets, log_probs, best, vocab, stride, smoothing, consistency,
    TWINS: tl.constexpr, BLOCK: tl.constexpr, GRADIENT: tl.constexpr,
):  # fmt: skip
    """One program takes one row, or two twins."""
    row = tl.program_id(0).to(tl.int64) * TWINS + tl.arange(0, TWINS)
    rows, lane = logits + row[:, None] * stride, tl.arange(0, BLOCK)[None, :]
    target = tl.load(targets + row)
    score = tl.load(logits + row * stride + target, (target >= 0) & (target < vocab), float("nan")).to(tl.float32)
    first = tl.full([TWINS, BLOCK], float("-inf"), tl.float32)  # each lane's two best
    second = first
    top = tl.full([TWINS], float("-inf"), tl.float32)
    masses = tl.zeros([TWINS, BLOCK], tl.float32)
    sums = masses
    start = 0
    while start < stride:
        column = tl.multiple_of(start, BLOCK) + lane
        loaded = tl.load(rows + column, column < stride, 0.0).to(tl.float32)
        own = tl.where(column < vocab, loaded, float("-inf"))
        sums += tl.where(column < vocab, loaded, 0.0)
        if best is not None:
            second = tl.maximum(second, tl.minimum(first, own))
            first = tl.maximum(first, own)
        higher = tl.maximum(top, tl.max(own, 1))
        masses = masses * tl.exp(top - higher)[:, None] + tl.exp(own - higher[:, None])
        top = higher
        start += BLOCK
    mass = tl.sum(masses, 1)
    log_mass = tl.log(mass)
    tl.store(log_probs + row, score + smoothing * (tl.sum(sums, 1) / vocab - score) - top - log_mass)
    if best is not None:
        runner_up = tl.max(tl.where(lane == tl.argmax(first, 1)[:, None], second, first), 1)
        tl.store(best + 2 * row, -log_mass)
        tl.store(best + 2 * row + 1, runner_up - top - log_mass)
    if GRADIENT:
        start = 0
        while start < stride:
            column = tl.multiple_of(start, BLOCK) + lane
            probs = tl.exp(tl.load(rows + column, column < stride, 0.0).to(tl.float32) - top[:, None]) / mass[:, None]
            if TWINS == 2:
                probs += consistency * (2 * probs - tl.sum(probs, 0)[None, :])
            gradient = probs - tl.where(column == target[:, None], 1 - smoothing, 0.0) - smoothing / vocab
            tl.store(rows + column, tl.where(column < vocab, gradient, 0.0), column < stride)
            start += BLOCK
