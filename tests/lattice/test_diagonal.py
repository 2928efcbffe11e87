import itertools
import math
from fractions import Fraction

import pytest
import torch

from mmsimt.lattice import band, log_likelihood, poisson_log_prior, poisson_log_tail


def exact_log_tail(distance, rate):
    if distance <= 0:
        return 0.0
    tail = sum(Fraction(rate) ** count / math.factorial(count) for count in range(distance, distance + 200))
    return math.log(tail.numerator) - math.log(tail.denominator) - rate


@pytest.mark.parametrize("rate", [0.25, 3.0, 40.0])
def test_tail_agrees_with_rational_arithmetic(rate):
    distances = [-3, 0, 1, 2, 7, 40, 400]
    actual = poisson_log_tail(torch.tensor(distances), rate, torch.float64)
    assert actual.tolist() == pytest.approx([exact_log_tail(d, rate) for d in distances], abs=1e-10)


def test_prior_of_the_worked_example():
    expected = torch.tensor([[[0, -0.051069, -0.222079], [0, 0, -0.051069], [0, 0, 0]]])
    torch.testing.assert_close(poisson_log_prior(torch.tensor([3]), torch.tensor([3]), 3.0, 0.0), expected)


@pytest.mark.parametrize("offset", ["0", "3", "0.5", "0.1", "-2.7", "-4"])
def test_prior_rounds_halves_up(offset):
    lengths = [(7, 14), (9, 6), (3, 10), (1, 1), (11, 5), (12, 15)]
    tails = {distance: exact_log_tail(distance, 2) for distance in range(-20, 20)}
    expected = torch.zeros(len(lengths), 16, 12)
    for b, (m, n) in enumerate(lengths):
        for i, j in itertools.product(range(1, m + 1), range(1, n + 1)):
            expected[b, j - 1, i - 1] = tails[math.floor(i - Fraction(j * m, n) - Fraction(offset) + Fraction(1, 2))]
    actual = poisson_log_prior(*torch.tensor(lengths).T, 2.0, float(offset), shape=(16, 12))
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize(("width", "lead"), [(1, 0), (3, -1.5), (8, -2), (4, 300), (4, -300)])
def test_band_keeps_a_complete_path(width, lead):
    sources, targets = torch.tensor([(2, 200), (200, 2), (1, 1), (14, 17), (5, 3), (30, 1)]).T
    columns = band(sources, targets, 200, width, lead)
    assert columns.shape == (6, 200, width)
    assert (columns.diff(dim=2) == 1).all() and (columns.diff(dim=1) >= 0).all() and (columns >= 0).all()
    assert (columns < sources.clamp(min=width)[:, None, None]).all()
    lattice = torch.full((6, 200, 200), -math.inf).scatter(2, columns, -1.0)
    assert log_likelihood(lattice, lattice, sources, targets).isfinite().all()


def test_band_starts_lead_words_from_the_diagonal():
    starts = band(torch.tensor([12]), torch.tensor([6]), 6, 3, -2)[0, :, 0]
    assert (starts + 1).tolist() == [1, 2, 4, 6, 8, 10]


def test_bad_arguments_are_named():
    three = torch.tensor([3])
    with pytest.raises(ValueError, match="rate"):
        poisson_log_prior(three, three, rate=0)
    with pytest.raises(ValueError, match="offset"):
        poisson_log_prior(three, three, offset=math.nan)
    with pytest.raises(TypeError, match="source_lengths must be a tensor"):
        poisson_log_prior([3], three)
    with pytest.raises(ValueError, match="distance"):
        poisson_log_tail(three.float(), 3.0)
    with pytest.raises(ValueError, match="width"):
        band(three, three, 3, 0, 0)
