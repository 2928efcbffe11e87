"""The likelihood of a translation, summed over every order of reading and writing.

Lattices are [batch, target, source]. Counting from 1, with j of n target pieces and i of m source words, cell (i, j)
has a word probability p, a write probability a = sigmoid(write logit), and a prior:

    G(i, j) = F(i, j-1) + G(i-1, j) (1 - a(i-1, j))     reach the cell by a write from above or a read from the left
    F(i, j) = G(i, j) p(i, j) a(i, j) prior(i, j)       and write piece j there

    F(1, 0) = 1,  F(i > 1, 0) = 0,  G(0, j) = 0,  a(m, j) = 1 whatever its logit;  the likelihood is F(m, n).

Unrolled, G(i, j) has one term for each position at which piece j-1 was written; `top_k` keeps the k largest.
The gradient of the log-likelihood in the log-score of a read or a write is the posterior probability of that step,
so the backward pass sends one unit of probability from (m, n) to (1, 1), splitting it as the terms of each G did.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmsimt.lattice import recursion
from mmsimt.lattice.cells import action_log_probs, check_lattices, check_lengths, sentence_cells
from mmsimt_common.devices import uses_triton


def log_likelihood(
    token_log_probs: Tensor,
    write_logits: Tensor,
    source_lengths: Tensor,
    target_lengths: Tensor,
    log_prior: Tensor | None = None,
    top_k: int | None = None,
) -> Tensor:
    """Return log F(m, n), [batch], differentiable once in the three lattices.

    Padding is ignored, whatever it holds. A cell with -inf for both its token and its logit is pruned: never written
    at, and read through for free. A sentence with no path gets -inf and no gradient.
    """
    steps = _step_scores(token_log_probs, write_logits, source_lengths, target_lengths, log_prior, top_k)
    return _LogLikelihood.apply(*steps, top_k, steps[0].requires_grad)


@torch.no_grad()
def posteriors(
    token_log_probs: Tensor,
    write_logits: Tensor,
    source_lengths: Tensor,
    target_lengths: Tensor,
    log_prior: Tensor | None = None,
    top_k: int | None = None,
) -> Tensor:
    """Return [batch, target, source]: the probability that each piece is written at each position; 0 in the padding."""
    steps = _step_scores(token_log_probs, write_logits, source_lengths, target_lengths, log_prior, top_k)
    return _solve(*steps, top_k, True)[1]


def best_path(
    token_log_probs: Tensor,
    write_logits: Tensor,
    source_lengths: Tensor,
    target_lengths: Tensor,
    log_prior: Tensor | None = None,
) -> Tensor:
    """Return [batch, target]: the words read before each piece on the likeliest path; 0 in padding or with no path."""
    on_path, column = posteriors(token_log_probs, write_logits, source_lengths, target_lengths, log_prior, 1).max(2)
    return (column + 1) * (on_path > 0)


def _step_scores(
    token_log_probs: Tensor,
    write_logits: Tensor,
    source_lengths: Tensor,
    target_lengths: Tensor,
    log_prior: Tensor | None,
    top_k: int | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the log-scores of writing and of reading in each cell, -inf where there is none, and the lengths."""
    check_lengths(source_lengths=source_lengths, target_lengths=target_lengths)
    check_lattices(
        source_lengths.shape[0], token_log_probs=token_log_probs, write_logits=write_logits, log_prior=log_prior
    )
    if top_k is not None and top_k < 1:
        raise ValueError(f"top_k must be at least 1, or None, not {top_k}")
    _, n, m = token_log_probs.shape
    # Copies, because torch.compile refuses one tensor given as two arguments.
    sources, targets = (x.to(write_logits.device, torch.long, copy=True) for x in (source_lengths, target_lengths))
    dtype = torch.promote_types(token_log_probs.dtype, write_logits.dtype)
    write, read = action_log_probs(write_logits.to(dtype), sources, targets)
    write = write + token_log_probs
    if log_prior is not None:
        write = write + log_prior.to(write)
    return torch.where(sentence_cells(sources, targets, n, m), write, -torch.inf), read, sources, targets


class _LogLikelihood(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, write: Tensor, read: Tensor, sources: Tensor, targets: Tensor, top_k: int | None, for_gradient: bool
    ) -> Tensor:
        total, writes, reads = _solve(write, read, sources, targets, top_k, for_gradient)
        ctx.save_for_backward(writes, reads)
        return total

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        writes, reads = ctx.saved_tensors
        return grad[:, None, None] * writes, grad[:, None, None] * reads, None, None, None, None


# An operator, so that torch.compile neither unrolls the loops nor compiles again for each length.
@torch.library.custom_op("mmsimt::solve_lattice", mutates_args=())
def _solve(
    write: Tensor, read: Tensor, sources: Tensor, targets: Tensor, top_k: int | None, for_posteriors: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the log-likelihood and, if asked, the posterior probability of each write and of each read."""
    _, n, m = write.shape
    if top_k is not None and top_k >= m:
        top_k = None
    total, writes, reads = _allocate(write, read, sources, targets, top_k, for_posteriors)
    flows = (writes, reads) if for_posteriors else None
    if write.device.type == "cpu":
        for name, lengths, size in (("source_lengths", sources, m), ("target_lengths", targets, n)):
            if wrong := [length for length in lengths.tolist() if not 1 <= length <= size]:
                raise ValueError(f"{name} must be between 1 and the lattice's {size}, not {wrong[0]}")
    if uses_triton(write):
        from mmsimt.lattice import kernels

        kernels.solve(write, read, sources, targets, top_k, total, flows)
    else:
        recursion.solve(write, read, sources, targets, top_k, total, flows)
    return total, writes, reads


@_solve.register_fake
def _allocate(
    write: Tensor, read: Tensor, sources: Tensor, targets: Tensor, top_k: int | None, for_posteriors: bool
) -> tuple[Tensor, Tensor, Tensor]:
    shape = write.shape if for_posteriors else (0,)
    return write.new_empty(write.shape[0]), write.new_empty(shape), write.new_empty(shape)
