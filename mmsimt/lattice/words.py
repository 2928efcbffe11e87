"""Softmax scores over the vocabulary, a chunk of cells at a time, so that no cells x vocabulary tensor exists."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from mmsimt.lattice import softmax
from mmsimt_common.devices import matmul_dtype, uses_triton

# Logits per chunk. A CPU wants them in its cache; a GPU wants few, large launches.
CPU_CHUNK_LOGITS = 3 << 19
GPU_CHUNK_LOGITS = 1 << 28
# Every chunk reads the whole weight and adds to its whole gradient, which too few cells would not pay for.
MIN_CHUNK_CELLS = 256


class WordScores(NamedTuple):
    log_probs: Tensor  # [cells]: of the target, smoothed if asked
    best: Tensor  # [cells, 2]: the two largest log-probabilities, never smoothed and without gradient


def word_scores(
    states: Tensor, weight: Tensor, targets: Tensor, label_smoothing: float = 0.0, *, best: bool = True
) -> WordScores:
    """Score `targets` [cells] under softmax(`states` [cells, d] times `weight` [vocab, d] transposed).

    The backward pass computes the logits again. Where each cell's weight in the loss is known beforehand,
    `weighted_nll` saves that work. Without `best`, that field is empty.
    """
    _check(states, weight, targets, label_smoothing)
    if len(weight) < 2:
        raise ValueError("the two best scores need a vocabulary of at least 2")
    return WordScores(*_WordScores.apply(states, weight, targets, label_smoothing, matmul_dtype(states, weight), best))


def weighted_nll(
    states: Tensor,
    weight: Tensor,
    targets: Tensor,
    cell_weights: Tensor | None = None,
    label_smoothing: float = 0.0,
    consistency: float = 0.0,
) -> Tensor:
    """Return -sum(`cell_weights` * `word_scores(...).log_probs`), finding its gradients in the same pass.

    With `consistency`, cells 2i and 2i + 1 are twins. Each then also gets the gradient of that many times its
    cross-entropy against the other's distribution, held fixed. The value that is returned leaves this term out.
    """
    _check(states, weight, targets, label_smoothing)
    if consistency and len(states) % 2:
        raise ValueError(f"consistency needs cells in pairs, and there are {len(states)}")
    if cell_weights is None:
        cell_weights = states.new_ones(len(states))
    elif cell_weights.shape != targets.shape:
        raise ValueError(f"cell_weights must have shape {list(targets.shape)}, not {list(cell_weights.shape)}")
    wanted = [torch.is_grad_enabled() and tensor.requires_grad for tensor in (states, weight)]
    dtype = matmul_dtype(states, weight)
    return _WeightedNll.apply(states, weight, targets, cell_weights, label_smoothing, consistency, dtype, *wanted)


class _WordScores(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, states: Tensor, weight: Tensor, targets: Tensor, smoothing: float, dtype: torch.dtype, for_best: bool
    ) -> tuple[Tensor, Tensor]:
        log_probs, best, _, _ = _sweep(states, weight, targets, None, smoothing, 0.0, dtype, for_best, False, False)
        ctx.save_for_backward(states, weight, targets)
        ctx.smoothing, ctx.dtype = smoothing, dtype
        ctx.mark_non_differentiable(best)
        return log_probs, best

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        for_states, for_weight = ctx.needs_input_grad[:2]
        states, weight, targets = ctx.saved_tensors
        grads = _sweep(states, weight, targets, -grad, ctx.smoothing, 0.0, ctx.dtype, False, for_states, for_weight)
        return grads[2] if for_states else None, grads[3] if for_weight else None, *[None] * 4


class _WeightedNll(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        weight: Tensor,
        targets: Tensor,
        cell_weights: Tensor,
        smoothing: float,
        consistency: float,
        dtype: torch.dtype,
        for_states: bool,
        for_weight: bool,
    ) -> Tensor:
        log_probs, _, grad_states, grad_weight = _sweep(
            states, weight, targets, cell_weights, smoothing, consistency, dtype, False, for_states, for_weight
        )
        ctx.save_for_backward(grad_states, grad_weight, log_probs)
        return -(cell_weights * log_probs).sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_states, grad_weight, log_probs = ctx.saved_tensors
        return (
            grad * grad_states if ctx.needs_input_grad[0] else None,
            grad * grad_weight if ctx.needs_input_grad[1] else None,
            None,
            -grad * log_probs if ctx.needs_input_grad[3] else None,
            *[None] * 5,
        )


# An operator, so that torch.compile neither unrolls the loop nor compiles again for each number of cells.
@torch.library.custom_op("mmsimt::sweep_vocabulary", mutates_args=())
def _sweep(
    states: Tensor,
    weight: Tensor,
    targets: Tensor,
    cell_weights: Tensor | None,
    smoothing: float,
    consistency: float,
    dtype: torch.dtype,
    for_best: bool,
    for_states: bool,
    for_weight: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return log_probs, best, and the gradients of -sum(cell_weights * log_probs) in states and in weight."""
    wanted = for_best, for_states, for_weight
    outputs = _allocate(states, weight, targets, cell_weights, smoothing, consistency, dtype, *wanted)
    log_probs, best, grad_states, grad_weight = outputs
    cells, (vocab, width) = len(states), weight.shape
    budget = CPU_CHUNK_LOGITS if states.device.type == "cpu" else GPU_CHUNK_LOGITS
    step = max(MIN_CHUNK_CELLS, width, budget // vocab)
    step += step % 2  # twins stay together
    states, weight, targets = states.to(dtype), weight.to(dtype), targets.long().contiguous()
    fused = dtype != torch.float64 and uses_triton(states)
    if fused:
        from mmsimt.lattice import softmax_kernel

        weight = F.pad(weight, (0, 0, 0, -vocab % softmax_kernel.ALIGNMENT))
    # Reused by every chunk: on a CPU, fresh memory costs more in page faults than the softmax does.
    buffer = states.new_empty(min(step, cells), len(weight))
    wide = buffer if fused or dtype == log_probs.dtype else log_probs.new_empty(buffer.shape)
    block, for_gradient = max(1, budget // width), for_states or for_weight

    for start in range(0, cells, step):
        rows = slice(start, start + step)
        chunk = states[rows]
        logits = torch.mm(chunk, weight.T, out=buffer[: len(chunk)])
        asked = targets[rows], smoothing, consistency, log_probs[rows], best[rows] if for_best else None, for_gradient
        if fused:
            softmax_kernel.score_rows(logits, vocab, *asked)
        else:
            softmax.score_rows(logits, wide[: len(chunk)], *asked)
        if cell_weights is None:
            continue
        scale = cell_weights[rows, None]
        if for_states:
            torch.mul(_matmul(logits, weight), scale, out=grad_states[rows])
        if for_weight:
            scaled = (chunk * scale).to(dtype)
            # A block of words at a time, or a large vocabulary's share would not stay in the cache until it is added.
            for first in range(0, vocab, block):
                grad_block = grad_weight[first : first + block]
                grad_block += _matmul(logits[:, first : first + block].T, scaled)[: len(grad_block)]
    return outputs


@_sweep.register_fake
def _allocate(
    states: Tensor,
    weight: Tensor,
    targets: Tensor,
    cell_weights: Tensor | None,
    smoothing: float,
    consistency: float,
    dtype: torch.dtype,
    for_best: bool,
    for_states: bool,
    for_weight: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Make the outputs of `_sweep`; those not asked for are empty."""
    wide = torch.promote_types(dtype, torch.float32)
    return (
        states.new_empty(states.shape[0], dtype=wide),
        states.new_empty((states.shape[0], 2) if for_best else 0, dtype=wide),
        states.new_empty(states.shape if for_states else 0, dtype=wide),
        states.new_zeros(weight.shape if for_weight else 0, dtype=wide),
    )


def _matmul(left: Tensor, right: Tensor) -> Tensor:
    """Multiply in the operands' own type: autocast leaves calls with `out` alone."""
    return torch.mm(left, right, out=left.new_empty(len(left), right.shape[1]))


def _check(states: Tensor, weight: Tensor, targets: Tensor, label_smoothing: float) -> None:
    if states.ndim != 2 or weight.ndim != 2 or states.shape[1] != weight.shape[1]:
        raise ValueError(
            f"states and weight must be [cells, d] and [vocab, d], not {list(states.shape)} and {list(weight.shape)}"
        )
    if targets.shape != states.shape[:1] or targets.is_floating_point():
        raise ValueError(f"targets must be {len(states)} integers, not {targets.dtype} of shape {list(targets.shape)}")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, not {label_smoothing}")
