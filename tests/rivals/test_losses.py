"""Each rival's loss against enumeration or a worked example."""

import itertools
import math
from collections import Counter

import pytest
import torch

from mmsimt.rivals.hmt.objective import forward_algorithm
from mmsimt.rivals.itst.objective import pieces_needed, transport_costs
from mmsimt.rivals.nast.alignment import best_alignment, bigram_overlap, ctc_nll


def test_hmt_sums_over_every_choice_of_states():
    torch.manual_seed(0)
    emissions, logits, lengths = -torch.rand(2, 4, 3).double(), torch.randn(2, 4, 3).double(), torch.tensor([4, 3])
    moments = torch.minimum(1 + torch.arange(4)[:, None] + torch.arange(3), torch.tensor([9, 3])[:, None, None])
    likelihoods, lags = forward_algorithm(emissions, logits, moments, lengths)
    for row, length in enumerate(lengths.tolist()):
        total = lag = 0
        for path in itertools.product(range(3), repeat=length):
            chance, seen = 1, 0
            for piece, state in enumerate(path):
                stop = [*logits[row, piece, :-1].sigmoid().tolist(), 1]
                asked = [each for each in range(state + 1) if moments[row, piece, each] >= seen]
                chance *= math.prod(1 - stop[each] for each in asked[:-1]) * stop[state] * (state in asked)
                seen = moments[row, piece, state]
            total += chance * sum(emissions[row, piece, state] for piece, state in enumerate(path)).exp()
            lag += chance * sum(int(moments[row, at, state] - moments[row, at, 0]) for at, state in enumerate(path))
        assert (likelihoods[row].item(), lags[row].item()) == pytest.approx(
            (math.log(total), lag / (length if row == 0 else 2))
        )


def test_itst_costs_and_curriculum_on_a_worked_example():
    shares = torch.tensor([[0.2, 0.2, 0.0, 0.4], [0.5, 0.0, 0.5, 0.0]])
    # The diagonal is at 2 and 4. A half lies 2 from it in the first row, and a half 3 from it in the second.
    expected = (0.5 * 1 + 0.5 * 2) / 8, math.hypot(0.05, 0.05, 0.1)
    padded = torch.nn.functional.pad(torch.cat([shares, torch.ones(1, 4)]), (0, 2)).expand(1, 2, -1, -1)
    lag, unevenness = transport_costs(padded, torch.tensor([4]), torch.tensor([2]))
    assert (lag, unevenness) == pytest.approx((expected[0], expected[1] * math.sqrt(2)))
    rows = torch.tensor([[[0.2, 0.2, 0.2, 0.2, 0.2, 0.2], *[[0.9, 0, 0, 0, 0, 0]] * 4]])
    assert pieces_needed(rows, torch.tensor(0.5), torch.arange(2, 7)).tolist() == [[4, 4, 4, 5, 6]]


@pytest.mark.parametrize("targets", [[[1, 2, 1, 2], [2, 2]], [[1, 1], [2]]])
def test_nast_alignments_and_bigrams_against_every_filling(targets):
    torch.manual_seed(1)
    log_probs, slots = torch.randn(2, 6, 3).double().log_softmax(2), torch.tensor([6, 4])
    target = torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, targets)], batch_first=True)
    lengths, matches, written = torch.tensor([*map(len, targets)]), 0, 0
    best = best_alignment(log_probs, target, slots, lengths)
    for row, wanted in enumerate(targets):
        expected, fitting = Counter(), []
        for filling in itertools.product(range(3), repeat=int(slots[row])):
            chance = float(log_probs[row, range(len(filling)), list(filling)].sum().exp())
            output = [piece for piece, _ in itertools.groupby(filling) if piece]
            fitting += [(chance, filling)] * (output == wanted)
            written += chance * len(output)
            for bigram in itertools.pairwise(output):
                expected[bigram] += chance
        assert tuple(best[row, : slots[row]].tolist()) == max(fitting)[1]
        matches += sum(min(count, expected[bigram]) for bigram, count in Counter(itertools.pairwise(wanted)).items())
    assert bigram_overlap(log_probs, target, slots, lengths) == pytest.approx(
        2 * matches / (sum(lengths) + written - 4)
    )


def test_nasts_loss_and_its_gradients_are_those_of_torchs_ctc_over_the_whole_vocabulary():
    torch.manual_seed(2)
    states, weight = torch.randn(4, 7, 5, requires_grad=True), torch.randn(9, 5, requires_grad=True)
    # With their ends. The second just fits its slots, the third does not, and the last is empty.
    target = torch.tensor([[3, 8, 3, 4, 2], [5, 5, 6, 2, 0], [5, 5, 6, 2, 0], [2, 0, 0, 0, 0]])
    slots, lengths = torch.tensor([7, 4, 3, 2]), torch.tensor([4, 3, 3, 0])
    log_probs = (states @ weight.T).log_softmax(2).transpose(0, 1)
    plain = torch.nn.functional.ctc_loss(log_probs, target, slots, lengths, 0, "sum", zero_infinity=True)
    ours = ctc_nll(states, weight, target, slots, lengths)
    torch.testing.assert_close(*([each, *torch.autograd.grad(each, [states, weight])] for each in (ours, plain)))
