import itertools
import math

import torch

from mmsimt.lattice.placing import LEAST_DOUBT, probes, worth_scoring


def test_the_probes_lie_beside_the_diagonal_and_on_the_last_word():
    columns = probes(torch.tensor([12]), torch.tensor([4]), 4)[0]
    assert (columns + 1).tolist() == [[1, 4, 12], [4, 7, 12], [7, 10, 12], [12, 12, 12]]


def test_a_cells_worth_follows_from_the_paths_that_visit_it():
    torch.manual_seed(0)
    n, m = 3, 5
    known, prior = -3 * torch.rand(1, n, m), -torch.rand(1, n, m)
    known[..., 1:-1] = -math.inf
    lines = torch.stack([torch.linspace(row[0], row[-1], m) for row in known[0]])
    scores, visits = lines + prior[0], torch.zeros(n, m)
    for earlier in itertools.combinations_with_replacement(range(m), n - 1):
        path = [*earlier, m - 1]
        tosses = m - 1 + sum(column < m - 1 for column in path)  # a write at the last word is no choice
        weight = 0.5**tosses * sum(scores[row, column] for row, column in enumerate(path)).exp()
        for row, (start, stop) in enumerate(itertools.pairwise([0, *path])):
            visits[row, start : stop + 1] += weight
    expected = visits / visits[0, 0] * (LEAST_DOUBT + (known[0, :, -1:] - known[0, :, :1]).abs())
    worth = worth_scoring(known, torch.tensor([m]), torch.tensor([n]), prior)[0]
    torch.testing.assert_close(worth[:, 1:-1], expected[:, 1:-1], rtol=1e-4, atol=1e-6)
    assert not worth[:, [0, -1]].any()
