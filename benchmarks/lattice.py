"""Time `mmsimt.lattice` against the paper's Algorithm 1 and torchaudio's transducer loss; print Markdown tables."""

import argparse
import itertools
import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear, logsigmoid

from mmsimt.lattice import band, log_likelihood, poisson_log_prior, posteriors, weighted_nll, word_scores

BAND_WIDTH = 8
BAND_LEAD = -2.0
PRECISIONS = {"float32": False, "bfloat16": True}  # whether autocast is on


class Shape(NamedTuple):
    batch: int
    length: int  # of every source and every target: padding would favour us
    width: int = 0
    vocab: int = 0

    def __str__(self) -> str:
        cells = f"{self.batch} x {self.length} x {self.length}"
        return f"{cells}, d {self.width}, vocabulary {self.vocab}" if self.vocab else cells


RECURSION_SHAPES = [Shape(150, 14), Shape(64, 30)]
GROWTH_SHAPES = [Shape(150, 14), Shape(20, 30)]
LOSS_SHAPES = {
    "cpu": [Shape(32, 14, 192, 4000), Shape(2, 30, 512, 35000)],
    "cuda": [Shape(1024, 14, 192, 4000), Shape(64, 30, 512, 35000)],
}


def seconds(step: Callable[[], object], device: str, budget: float = 0.3) -> float:
    """Return the best time of at least two calls, made for about `budget` seconds."""
    # One thread's CPU time leaves out whatever else the machine is doing.
    clock = time.process_time if device == "cpu" and torch.get_num_threads() == 1 else time.perf_counter
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < budget:
        start = clock()
        step()
        if device != "cpu":
            torch.accelerator.synchronize(device)
        times.append(clock() - start)
    return min(times)


def algorithm_1(
    tokens: Tensor, logits: Tensor, sources: Tensor, targets: Tensor, log_prior: Tensor, tuned: bool = False
) -> Tensor:
    """The paper's loops over j, i and i', batched and in log space, for sentences without padding.

    Each switch probability is the product of the paper's equation 4; `tuned` extends the previous product instead.
    """
    _, n, m = tokens.shape
    # Split once: indexing the lattice for each cell would slow its backward pass unfairly.
    score, write, read = (x.flatten(1).unbind(1) for x in (tokens + log_prior, logsigmoid(logits), logsigmoid(-logits)))
    read_rows = logsigmoid(-logits).unbind(1)
    certain = torch.zeros_like(score[0])
    previous = [certain]
    for j in range(n):
        current = []
        for i in range(m):
            switch = write_here = write[j * m + i] if i < m - 1 else certain
            terms = []
            for earlier in range(i, -1, -1):
                if earlier < i:
                    switch = switch + read[j * m + earlier] if tuned else write_here + read_rows[j][:, earlier:i].sum(1)
                if earlier < len(previous):
                    terms.append(switch + previous[earlier])
            current.append(torch.stack(terms).logsumexp(0) + score[j * m + i])
        previous = current
    return previous[-1]


def time_recursion(recursion: Callable[..., Tensor], shape: Shape, device: str) -> float:
    """Time the forward and backward passes over random lattices."""
    torch.manual_seed(0)
    size = shape.batch, shape.length, shape.length
    tokens = (-5 * torch.rand(size, device=device)).requires_grad_()
    logits = torch.randn(size, device=device, requires_grad=True)
    lengths = torch.full((shape.batch,), shape.length, device=device)
    prior = poisson_log_prior(lengths, lengths)
    return seconds(
        lambda: torch.autograd.grad(recursion(tokens, logits, lengths, lengths, prior).sum(), (tokens, logits)), device
    )


# Each loss takes states [batch, target, source, d], the output weight, the action head, the pieces and the lengths.


def exact_loss(states: Tensor, weight: Tensor, head: Tensor, pieces: Tensor, lengths: Tensor) -> Tensor:
    tokens = _token_log_probs(states, weight, pieces)
    prior = poisson_log_prior(lengths, lengths, shape=(states.shape[1], states.shape[2]))
    return -log_likelihood(tokens, linear(states, head)[..., 0], lengths, lengths, prior).sum()


def fast_loss(states: Tensor, weight: Tensor, head: Tensor, pieces: Tensor, lengths: Tensor) -> Tensor:
    """Score a band without autograd, then train the words on one cell per row, drawn from the posterior."""
    batch, n, m, _ = states.shape
    columns = band(lengths, lengths, n, BAND_WIDTH, BAND_LEAD)
    in_band = _select(states, columns)
    with torch.no_grad():
        band_tokens = _token_log_probs(in_band, weight, pieces)
    pruned = band_tokens.new_full((batch, n, m), -math.inf)
    tokens = pruned.scatter(2, columns, band_tokens)
    logits = pruned.scatter(2, columns, linear(in_band, head)[..., 0].to(pruned.dtype))
    lattice = tokens, logits, lengths, lengths, poisson_log_prior(lengths, lengths, shape=(n, m))
    drawn = posteriors(*lattice).gather(2, columns).flatten(0, 1).multinomial(1).view(batch, n, 1)
    word_loss = weighted_nll(_select(in_band, drawn).flatten(0, 2), weight, pieces.flatten())
    return word_loss - log_likelihood(*lattice).sum()


def torchaudio_loss(states: Tensor, weight: Tensor, head: Tensor, pieces: Tensor, lengths: Tensor) -> Tensor:
    from torchaudio.functional import rnnt_loss

    # Its lattice has a row more than it has labels, and it does not take bfloat16.
    labels = pieces[:, 1:].int().contiguous()
    return rnnt_loss(linear(states, weight).float(), labels, lengths.int(), lengths.int() - 1, blank=0, reduction="sum")


def _token_log_probs(states: Tensor, weight: Tensor, pieces: Tensor) -> Tensor:
    cells = states.shape[:3]
    return word_scores(states.flatten(0, 2), weight, pieces[..., None].expand(cells).flatten()).log_probs.view(cells)


def _select(states: Tensor, columns: Tensor) -> Tensor:
    batch, n, m, _ = states.shape
    cells = m * torch.arange(batch * n, device=states.device).view(batch, n, 1) + columns
    return states.flatten(0, 2).index_select(0, cells.flatten()).unflatten(0, cells.shape)


def time_loss(loss: Callable[..., Tensor], shape: Shape, device: str, bfloat16: bool) -> float:
    """Time everything from the hidden states to their gradient and the output layer's."""
    torch.manual_seed(0)
    states = torch.randn(shape.batch, shape.length, shape.length, shape.width, device=device)
    weight, head = (torch.randn(rows, shape.width, device=device) / shape.width**0.5 for rows in (shape.vocab, 1))
    inputs = [tensor.requires_grad_() for tensor in (states, weight, head)]
    pieces = torch.randint(1, shape.vocab, (shape.batch, shape.length), device=device)
    lengths = torch.full((shape.batch,), shape.length, device=device)

    def step() -> None:
        with torch.autocast(states.device.type, torch.bfloat16, enabled=bfloat16):
            value = loss(*inputs, pieces, lengths)
        torch.autograd.grad(value, inputs, allow_unused=True)

    return seconds(step, device)


def recursion_rows(device: str) -> Iterator[str]:
    yield header("Batch x n x m", "Recursion", "Top-5", "Algorithm 1 (slower by)", "Algorithm 1, tuned (slower by)")
    recursions = log_likelihood, partial(log_likelihood, top_k=5), algorithm_1, partial(algorithm_1, tuned=True)
    for shape in RECURSION_SHAPES:
        ours, top_5, *papers = (time_recursion(recursion, shape, device) for recursion in recursions)
        yield row(shape, _ms(ours), _ms(top_5), *(f"{_ms(paper)} ({paper / ours:.0f}x)" for paper in papers))


def growth_rows(device: str) -> Iterator[str]:
    yield header("Batch x n x m", "Recursion", "At ten times the length", "Growth (cells grow 100x)")
    for shape in GROWTH_SHAPES:
        usual, long = (time_recursion(log_likelihood, Shape(shape.batch, shape.length * k), device) for k in (1, 10))
        yield row(shape, _ms(usual), _ms(long), f"{long / usual:.0f}x")


def loss_rows(device: str) -> Iterator[str]:
    yield header("Batch x n x m", "Precision", "Linear + rnnt_loss", "Exact (speed-up)", "Fast recipe (speed-up)")
    for shape, (precision, on) in itertools.product(LOSS_SHAPES[torch.device(device).type], PRECISIONS.items()):
        peer = time_loss(torchaudio_loss, shape, device, on) if find_spec("torchaudio") else None
        ours = (time_loss(loss, shape, device, on) for loss in (exact_loss, fast_loss))
        cells = [_ms(own) + (f" ({peer / own:.1f}x)" if peer else "") for own in ours]
        yield row(shape, precision, _ms(peer) if peer else "no torchaudio", *cells)


def _ms(duration: float) -> str:
    return f"{1000 * duration:,.1f} ms"


def row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def header(*names: str) -> str:
    return f"\n{row(*names)}\n{'|---' * len(names)}|"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    device = parser.parse_args().device
    print(f"\ntorch {torch.__version__} on {device}; CPU threads: {torch.get_num_threads()}")
    for table in (recursion_rows(device), growth_rows(device), loss_rows(device)):
        for line in table:
            print(line, flush=True)


if __name__ == "__main__":
    main()
