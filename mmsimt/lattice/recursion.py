"""The recurrence of `likelihood.py` in torch: the CPU path, and the reference for the kernels.

Cells on one anti-diagonal do not depend on each other, so each pass takes n + m - 1 vectorised steps. Lattices are
laid out [cell, batch], row after row, which makes an anti-diagonal a slice whose inner axis is contiguous.
"""

import torch
from torch import Tensor

Diagonals = list[tuple[slice, slice]]


def solve(
    write: Tensor,
    read: Tensor,
    sources: Tensor,
    targets: Tensor,
    top_k: int | None,
    total: Tensor,
    flows: tuple[Tensor, Tensor] | None,
) -> None:
    """Fill `total` with the log-likelihood, and `flows`, if given, with the posteriors of the writes and the reads."""
    batch, n, m = write.shape
    write, read = (scores.flatten(1).T.contiguous() for scores in (write, read))
    diagonals = _diagonals(n, m)
    end = (targets * m + sources - 1)[None]

    written = write.new_full(((n + 1) * m, batch), -torch.inf)  # log F, from row 0
    written[0] = 0
    if top_k is None:
        margins = _forward(write, read, written, diagonals, m)
    else:
        terms, entries = _forward_top_k(write, read, written, diagonals, m, top_k)
    total.copy_(written.gather(0, end)[0])
    if flows is None:
        return

    writes = torch.zeros_like(written).scatter_(0, end, (total != -torch.inf).to(total.dtype)[None])
    if top_k is None:
        reads = _backward(margins, writes, diagonals, m)
    else:
        reads = _backward_top_k(terms, entries, writes, diagonals, m)
    flows[0].flatten(1).copy_(writes[m:].T)
    flows[1].flatten(1).copy_(reads.T)


def _diagonals(n: int, m: int) -> Diagonals:
    """Return each anti-diagonal's rows and cells."""
    diagonals = []
    for diagonal in range(n + m - 1):
        first, last = max(0, diagonal - m + 1), min(diagonal, n - 1)
        cells = slice(diagonal + first * (m - 1), diagonal + last * (m - 1) + 1, max(m - 1, 1))
        diagonals.append((slice(first, last + 1), cells))
    return diagonals


def _forward(write: Tensor, read: Tensor, written: Tensor, diagonals: Diagonals, m: int) -> Tensor:
    """Fill `written`, and return each cell's log-odds of being reached from above rather than from the left."""
    written_here, margins = written[m:], torch.empty_like(write)
    from_left = torch.full_like(write[::m], -torch.inf)
    for rows, cells in diagonals:
        above, left = written[cells], from_left[rows]
        torch.sub(above, left, out=margins[cells])
        reached = torch.logaddexp(above, left)
        torch.add(reached, write[cells], out=written_here[cells])
        torch.add(reached, read[cells], out=left)
    return margins


def _backward(margins: Tensor, writes: Tensor, diagonals: Diagonals, m: int) -> Tensor:
    """Spread `writes` from the last cell to all the others, and return the reads' posteriors."""
    # Shares that sum to one keep each row's posteriors normalised, which forward + backward - total would not.
    # A cell that cannot be reached has the margin -inf + inf, and no probability to share.
    up_share, left_share = margins.sigmoid().nan_to_num_(), margins.neg_().sigmoid_().nan_to_num_()
    writes_here = writes[m:]
    reads = writes.new_zeros(len(margins) + 1, writes.shape[1])  # one early: reads[cell] enters the cell
    reads_here = reads[1:]
    for _, cells in reversed(diagonals):
        visits = writes_here[cells] + reads_here[cells]
        writes[cells].addcmul_(visits, up_share[cells])
        torch.mul(visits, left_share[cells], out=reads[cells])
    return reads_here


def _forward_top_k(
    write: Tensor, read: Tensor, written: Tensor, diagonals: Diagonals, m: int, top_k: int
) -> tuple[Tensor, Tensor]:
    """Fill `written`, and return each cell's kept terms [cell, k, batch] and the slot that its newest term took.

    A read scales all of a row's terms alike, so their order never changes and a dropped term never returns: the term
    from above only has to compete with the weakest one kept.
    """
    terms = write.new_empty(len(write), top_k, write.shape[1])
    entries = torch.zeros_like(terms, dtype=torch.bool)
    from_left = torch.full_like(terms[::m], -torch.inf)
    written_here = written[m:]
    for rows, cells in diagonals:
        above, kept = written[cells, None], from_left[rows]
        weakest, slot = kept.min(1, keepdim=True)
        entries[cells].scatter_(1, slot, above > weakest)
        terms[cells] = kept.scatter_(1, slot, torch.maximum(above, weakest))
        torch.add(kept.logsumexp(1), write[cells], out=written_here[cells])
        kept += read[cells, None]
    return terms, entries


def _backward_top_k(terms: Tensor, entries: Tensor, writes: Tensor, diagonals: Diagonals, m: int) -> Tensor:
    """As `_backward`, but each term carries its own probability leftwards, to the cell where it entered."""
    shares = terms.softmax(1).nan_to_num_()
    writes_here = writes[m:]
    reads = torch.empty_like(writes_here)
    from_right = torch.zeros_like(terms[::m])
    for rows, cells in reversed(diagonals):
        carried = from_right[rows]
        reads[cells] = carried.sum(1)
        carried.addcmul_(shares[cells], writes_here[cells, None])
        leaving = carried * entries[cells]
        writes[cells].add_(leaving.sum(1))
        carried -= leaving
    return reads
