"""The recurrence of `likelihood.py` in Triton, step for step as `recursion.py` has it.

One program walks one sentence's anti-diagonals, with a lane for each target row. A row keeps its terms in registers:
k slots under top-k, or one slot that sums them all.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

WARP_LANES = 32
MAX_WARPS = 8


def solve(
    write: Tensor,
    read: Tensor,
    sources: Tensor,
    targets: Tensor,
    top_k: int | None,
    total: Tensor,
    flows: tuple[Tensor, Tensor] | None,
) -> None:
    """As `recursion.solve`; `flows` must be contiguous. A length outside the lattice gives NaN."""
    batch, n, m = write.shape
    write, read, sources, targets = (tensor.contiguous() for tensor in (write, read, sources, targets))
    options = launch_options(n, top_k)
    up_shares = write.new_empty(batch, n, m, options["SLOTS"])
    other_shares = torch.empty_like(up_shares)
    with torch.cuda.device_of(write):
        forward_kernel[(batch,)](write, read, up_shares, other_shares, total, sources, targets, n, m, **options)
        if flows is not None:
            writes, reads = (flow.zero_() for flow in flows)  # the kernel skips the padding
            backward_kernel[(batch,)](writes, reads, up_shares, other_shares, total, sources, targets, n, m, **options)


def launch_options(n: int, top_k: int | None) -> dict[str, int]:
    rows = max(WARP_LANES, triton.next_power_of_2(n))
    slots = triton.next_power_of_2(top_k or 1)
    return {"ROWS": rows, "SLOTS": slots, "TOP_K": top_k or 0, "num_warps": min(rows // WARP_LANES, MAX_WARPS)}


@triton.jit
def _sentence(sources, targets, n, m):  # type: ignore[no-untyped-def]
    """Return this program's sentence and its lengths, which are 0 if they would lead outside the lattice."""
    sentence = tl.program_id(0).to(tl.int64)
    words, pieces = tl.load(sources + sentence), tl.load(targets + sentence)
    fits = (words >= 1) & (words <= m) & (pieces >= 1) & (pieces <= n)
    return sentence, tl.where(fits, words, 0).to(tl.int32), tl.where(fits, pieces, 0).to(tl.int32)


@triton.jit
def _exp_below(scores, top):  # type: ignore[no-untyped-def]
    """Return exp(scores - top), and 0 where both are -inf."""
    return tl.exp(scores - tl.where(top == float("-inf"), 0.0, top))


@triton.jit(do_not_specialize=["n", "m"])
def forward_kernel(  # type: ignore[no-untyped-def]
    write, read, up_shares, other_shares, total, sources, targets, n, m,
    ROWS: tl.constexpr, SLOTS: tl.constexpr, TOP_K: tl.constexpr,
):  # fmt: skip
    """Store the total, and how each cell divides its probability.

    `up_shares` is the part of each slot that came from above. `other_shares` is, under top-k, each slot's part in the
    cell's sum, and otherwise the part that came from the left.
    """
    sentence, words, pieces = _sentence(sources, targets, n, m)
    row, slot = tl.arange(0, ROWS), tl.arange(0, SLOTS)[None, :]
    dtype = write.dtype.element_ty
    written = tl.full([ROWS], float("-inf"), dtype)
    kept = tl.full([ROWS, SLOTS], float("-inf"), dtype)
    diagonal = 0
    while diagonal < words + pieces - 1:
        column = diagonal - row
        inside = (row < pieces) & (column >= 0) & (column < words)
        cell = (sentence * n + row) * m + column
        start = tl.where(column == 0, 0.0, float("-inf")).to(dtype)
        above = tl.where(row == 0, start, tl.gather(written, tl.maximum(row - 1, 0), 0))[:, None]
        if TOP_K:
            weakest, weakest_slot = tl.min(tl.where(slot < TOP_K, kept, float("inf")), 1, return_indices=True)
            is_nan = above != above  # it must reach the total, not be hidden
            enters = (slot == weakest_slot[:, None]) & ((above > weakest[:, None]) | is_nan)
            kept = tl.where(enters, above, kept)
            top = tl.max(kept, 1)[:, None]
            other = _exp_below(kept, top)
            mass = tl.where(top == float("-inf"), 1.0, 0.0) + tl.sum(other, 1)[:, None]
            up = enters.to(dtype)
            reached = top + tl.log(mass)
        else:
            top = tl.maximum(above, kept)
            up, other = _exp_below(above, top), _exp_below(kept, top)
            mass = tl.where(top == float("-inf"), 1.0, 0.0) + up + other
            up = up / mass
            reached = top + tl.log(mass)
            kept = reached
        tl.store(up_shares + cell[:, None] * SLOTS + slot, up, inside[:, None])
        tl.store(other_shares + cell[:, None] * SLOTS + slot, other / mass, inside[:, None])
        written = tl.reshape(reached, [ROWS]) + tl.load(write + cell, inside, float("-inf"))
        kept += tl.load(read + cell, inside, float("-inf"))[:, None]
        diagonal += 1
    last = tl.sum(tl.where(row == pieces - 1, written, 0.0), 0)
    tl.store(total + sentence, tl.where(pieces > 0, last, float("nan")))


@triton.jit(do_not_specialize=["n", "m"])
def backward_kernel(  # type: ignore[no-untyped-def]
    writes, reads, up_shares, other_shares, total, sources, targets, n, m,
    ROWS: tl.constexpr, SLOTS: tl.constexpr, TOP_K: tl.constexpr,
):  # fmt: skip
    """Store the posterior probability of each write and each read."""
    sentence, words, pieces = _sentence(sources, targets, n, m)
    row, slot = tl.arange(0, ROWS), tl.arange(0, SLOTS)[None, :]
    dtype = writes.dtype.element_ty
    unit = tl.where(tl.load(total + sentence) == float("-inf"), 0.0, 1.0)
    from_below = tl.where(row == pieces - 1, unit, 0.0).to(dtype)
    carried = tl.zeros([ROWS, SLOTS], dtype)
    diagonal = words + pieces - 2
    while diagonal >= 0:
        column = diagonal - row
        inside = (row < pieces) & (column >= 0) & (column < words)
        cell = (sentence * n + row) * m + column
        tl.store(writes + cell, from_below, inside)
        tl.store(reads + cell, tl.sum(carried, 1), inside)
        up = tl.load(up_shares + cell[:, None] * SLOTS + slot, inside[:, None], 0.0)
        other = tl.load(other_shares + cell[:, None] * SLOTS + slot, inside[:, None], 0.0)
        if TOP_K:
            visits = carried + from_below[:, None] * other
            carried = visits * (1 - up)
        else:
            visits = carried + from_below[:, None]
            carried = visits * other
        leaving = tl.gather(tl.sum(visits * up, 1), tl.minimum(row + 1, ROWS - 1), 0)
        from_below = tl.where(row < ROWS - 1, leaving, 0.0)
        diagonal -= 1
