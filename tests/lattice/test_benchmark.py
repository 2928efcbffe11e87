"""The benchmark's contestants must compute what they are said to."""

import runpy
from pathlib import Path

import pytest
import torch

from mmsimt.lattice import log_likelihood, poisson_log_prior

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "lattice.py"))


@pytest.mark.parametrize("tuned", [False, True])
def test_algorithm_1_gives_the_same_likelihood(tuned):
    torch.manual_seed(0)
    lengths = torch.tensor([6, 6]), torch.tensor([4, 4])
    lattice = *torch.randn(2, 2, 4, 6), *lengths, poisson_log_prior(*lengths, offset=0)
    torch.testing.assert_close(BENCHMARK["algorithm_1"](*lattice, tuned), log_likelihood(*lattice))


def test_the_fast_recipe_has_the_exact_gradient_on_average():
    torch.manual_seed(0)
    # Eight source words, so that the band prunes nothing; each copy of the sentence draws its own cells.
    copies, inputs = 4000, [torch.randn(size, requires_grad=True) for size in ((1, 8, 8, 4), (5, 4), (1, 4))]

    def mean_gradients(loss, copies):
        states, pieces = inputs[0].expand(copies, -1, -1, -1), (torch.arange(8) % 5).expand(copies, -1)
        value = BENCHMARK[loss](states, *inputs[1:], pieces, torch.full((copies,), 8))
        return torch.autograd.grad(value / copies, inputs)

    torch.testing.assert_close(mean_gradients("fast_loss", copies), mean_gradients("exact_loss", 1), rtol=0, atol=0.1)
