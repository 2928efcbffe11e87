import itertools
import math

import numpy as np
import pytest
import torch
from sacrebleu.metrics import BLEU

from mmsimt.backends import Source
from mmsimt.config.schema import LatticeConfig, RewardConfig, TrainingConfig
from mmsimt.data.batching import collate
from mmsimt.data.subwords import Subwords
from mmsimt.decoding.hypothesis import Hypothesis
from mmsimt.training.objectives.lattice import LatticeObjective, run_towers, score_cells
from mmsimt.training.objectives.reinforce import Action, future_rewards, prefix_bleus
from mmsimt.training.objectives.units import find_units
from mmsimt.training.optimizer import Muon, make_optimizers

END = Subwords.end
PAIRS = [("the bollard has", "die kugel"), ("box", "die rote kiste"), ("the old wall hides", "wand")]


def make_batch(model, pairs):
    sides = []
    for vocabulary, lines in zip(model.vocabularies, zip(*pairs, strict=True), strict=True):
        rows = [[*vocabulary.encode(line.split()), END] for line in lines]
        sides.append(np.array([row + [0] * (max(map(len, rows)) - len(row)) for row in rows]))
    return collate(tuple(range(len(pairs))), *sides, model.vocabularies, "word", model.output)


def cell(model, pair, read, position):
    """One cell's log-probability and write probability, from the two prefixes alone."""
    network, words = model.network, pair[0].split()
    source = model.vocabularies.source.encode(words[:read]) + [END] * (read == len(words))
    target = [END, *model.vocabularies.target.encode(pair[1].split()), END]
    previous = torch.tensor([target[: position + 1]])
    memory = network.encode(torch.tensor([source]), {})
    state = network.path_states(memory, {}, previous, torch.full_like(previous, len(source)))[0, -1]
    log_probs = (network.target_embedding.weight @ state).log_softmax(0)
    written = int(model.vocabularies.target.ends_word[target[: position + 1]].sum())
    logit = network.heads["action"](state, log_probs.detach().topk(2).values, torch.tensor(read - written))
    return log_probs[target[position + 1]], logit.sigmoid() if read < len(words) else torch.tensor(1.0)


def enumerated_loss(model, pair, lag_cost):
    m, n = len(pair[0].split()), len(model.vocabularies.target.encode(pair[1].split())) + 1
    cells = {(i, j): cell(model, pair, i, j) for i in range(1, m + 1) for j in range(n)}
    paths = []
    for reads in itertools.combinations_with_replacement(range(1, m + 1), n - 1):
        total = 0
        for j, (start, i) in enumerate(itertools.pairwise([1, *reads, m])):
            total += cells[i, j][0] + cells[i, j][1].log() + sum((1 - cells[k, j][1]).log() for k in range(start, i))
            total -= lag_cost * max(0, i - (j + 1) * m / n)
        paths.append(total)
    return -torch.stack(paths).logsumexp(0)


def lattice_objective(model, **lattice):
    return LatticeObjective(model, TrainingConfig(objective="lattice", label_smoothing=0, lattice=lattice))


def test_the_exact_loss_and_its_gradient_equal_the_sum_over_all_paths(untrained):
    model = untrained().model
    objective = lattice_objective(model, frozen=False, gradient="exact", band=None, prior="none", lag_cost=0.3)
    loss, expected = objective(make_batch(model, PAIRS)), sum(enumerated_loss(model, pair, 0.3) for pair in PAIRS)
    torch.testing.assert_close(loss, expected, rtol=1e-4, atol=0)
    parameters = [model.network.newest.weight, model.network.heads["action"].output.weight]
    gradients = [torch.autograd.grad(each, parameters) for each in (loss, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-2, atol=1e-3)


def test_the_sampled_gradient_is_the_exact_one_on_average(untrained):
    model, copies = untrained().model, 1500
    model.network.heads["action"].state.weight.data.zero_()  # so the backbone's gradient is all from the word scores
    model.network.target_embedding.weight.data *= 0.2  # and the posterior is spread out
    gradients = []
    for gradient, count in (("exact", 1), ("sampled", copies)):
        objective = lattice_objective(model, frozen=False, gradient=gradient, rehearsal=0)
        loss = objective(make_batch(model, PAIRS[:1] * count)) / count
        gradients.append(torch.autograd.grad(loss, model.network.newest.weight)[0])
    assert (gradients[0] - gradients[1]).norm() < 0.05 * gradients[0].norm()


def test_the_sampled_gradient_reaches_the_joiner_under_autocast(untrained):
    model = untrained().model
    with torch.autocast("cpu", torch.bfloat16):
        loss = lattice_objective(model, frozen=False)(make_batch(model, PAIRS))
    loss.backward()
    assert all(parameter.grad is not None for parameter in model.network.joiner.parameters())


def test_a_frozen_backbone_is_scored_once_and_gets_no_gradient(untrained, monkeypatch):
    model = untrained().model
    objective, batch = lattice_objective(model), make_batch(model, PAIRS)
    first = objective(batch)
    monkeypatch.setattr(model.network, "encode", None)
    assert objective(batch) == first
    first.backward()
    assert {name.split(".")[1] for name, p in model.network.named_parameters() if p.grad is not None} == {"action"}


@pytest.mark.parametrize(
    "lattice",
    [
        {"band": None},
        {"band": 1, "band_lead": -2},
        {"band": 3, "band_lead": -2, "top_k": 2},
        {"band": 1},
        {"frozen": False},
        {"frozen": False, "gradient": "exact"},
        {"score": "agreement"},
    ],
)
def test_lopsided_pairs_have_a_finite_loss(untrained, lattice):
    model = untrained().model
    batch = make_batch(model, [("the box", "die rote kugel " * 8), ("the old wall " * 8, "wand"), ("box", "kiste")])
    loss = lattice_objective(model, zeta=0, **lattice)(batch)
    loss.backward()
    assert loss.isfinite() and all(p.grad.isfinite().all() for p in model.network.parameters() if p.grad is not None)


def test_the_default_band_scores_few_cells_and_follows_the_prior_to_any_lag(untrained):
    model = untrained().model
    batch = make_batch(model, [("the old wall " * 10, "die rote kugel " * 10), ("the box " * 6, "die kiste " * 4)])
    towers, (_, n), m = run_towers(model.network, batch), batch.target.shape, batch.visible.shape[1]
    every = score_cells(model.network, towers, batch, LatticeConfig(band=None))
    exact, reach = dict(zip(every.places.tolist(), every.log_probs.tolist(), strict=True)), []
    for config in (LatticeConfig(zeta=0, lag_cost=30), LatticeConfig(prior="none")):
        cells = score_cells(model.network, towers, batch, config)
        assert len(set(cells.places.tolist())) == len(cells.places) <= 8 * batch.target_lengths.sum()
        assert cells.log_probs.tolist() == pytest.approx([exact[place] for place in cells.places.tolist()], abs=1e-3)
        first = cells.places[(cells.places < n * m) & (cells.places % m < m - 1)]
        reach.append(float((first % m - first // m * m / n).max()))
    assert reach[0] < 3 and reach[1] > 6  # words past the diagonal


@pytest.mark.parametrize(("objective", "k"), [("wait-k", 1), ("wait-k", 2), ("consecutive", 99)])
def test_a_path_objective_scores_the_cells_that_its_policy_visits(untrained, objective, k):
    model = untrained().model
    expected = 0
    for pair in PAIRS:
        m = len(pair[0].split())
        words = [model.vocabularies.target.encode([word]) for word in pair[1].split()]
        reads = [min(k + number, m) for number, pieces in enumerate(words) for _ in pieces] + [m]
        expected -= sum(cell(model, pair, read, position)[0] for position, read in enumerate(reads))
    config = TrainingConfig(objective=objective, k=k, label_smoothing=0)
    loss = config.objective_class(model, config)(make_batch(model, PAIRS))
    torch.testing.assert_close(loss, expected)


def test_muon_follows_torchs():
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in ((8, 16), (8, 16), (24, 8))]
    ours, theirs = ([matrix.clone().requires_grad_() for matrix in start] for _ in range(2))
    optimizers = Muon(ours, 0.1, 0.1), torch.optim.Muon(theirs, 0.1, 0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for one, other, first in zip(ours, theirs, start, strict=True):
        assert (one - other).norm() < 0.05 * (other - first).norm()


def test_muon_leaves_a_matrix_without_a_gradient_as_torchs_does():
    torch.manual_seed(0)
    start = [torch.randn(8, 16) for _ in range(3)]
    ours, theirs = ([matrix.clone().requires_grad_() for matrix in start] for _ in range(2))
    optimizers = Muon(ours, 0.1, 0.1), torch.optim.Muon(theirs, 0.1, 0.1, adjust_lr_fn="match_rms_adamw")
    for used in ((), (1,), (0, 1), (0,), (1,)):
        for place, (one, other) in enumerate(zip(ours, theirs, strict=True)):
            one.grad = torch.randn_like(one) if place in used else None
            other.grad = one.grad.clone() if place in used else None
        for optimizer in optimizers:
            optimizer.step()
    assert ours[2].equal(start[2])
    for one, other, first in zip(ours[:2], theirs, start, strict=False):
        assert (one - other).norm() < 0.05 * (other - first).norm()


def test_muon_takes_matrices_by_the_kind_of_their_module():
    modules = {
        "table": torch.nn.Embedding(9, 8),
        "embedding_mixer": torch.nn.Linear(8, 8),
        "tied": torch.nn.Linear(8, 9),
    }
    module = torch.nn.ModuleDict(modules | {"gru": torch.nn.GRU(8, 8), "convolution": torch.nn.Conv1d(8, 8, 5)})
    module.tied.weight, module.positions = module.table.weight, torch.nn.Parameter(torch.zeros(9, 8))
    _, muon = make_optimizers(module, TrainingConfig())
    taken = {matrix for group in muon.param_groups for matrix in group["params"]}
    names = {name for name, parameter in module.named_parameters() if parameter in taken}
    assert names == {"embedding_mixer.weight", "gru.weight_ih_l0", "gru.weight_hh_l0"}


def test_the_rewards_bleu_is_sacrebleus():
    random, metric = np.random.default_rng(0), BLEU(tokenize="none", smooth_method="add-k")
    for _ in range(20):
        pieces, reference = random.integers(3, size=12).tolist(), random.integers(3, size=5).tolist()
        for end in range(5, 13):  # no shorter than the reference, so there is no brevity penalty
            texts = [" ".join(map(str, each)) for each in (pieces[:end], reference)]
            assert 100 * prefix_bleus(pieces, reference)[end] == pytest.approx(
                metric.corpus_score(texts[:1], [texts[1:]]).score
            )


def test_rewards_on_a_worked_example():
    # Read to the third of four words, write two right pieces, read, and write the third.
    hypothesis = Hypothesis(Source(unit_ends=[1, 2, 3, 5], end=END), None, pieces=[7, 8, 9], delays=[3, 3, 4])
    steps = [(False, 1, 0), (False, 2, 0), (True, 3, 0), (True, 3, 1), (False, 3, 2)]
    rewards = future_rewards([Action(None, *step) for step in steps], hypothesis, [7, 8, 9, 5], RewardConfig())
    end = math.exp(1 - 4 / 3) - (10 / 12 - 0.3)
    assert rewards == pytest.approx([end + 1 - 0.025, end + 1 - 0.025, end + 1, end, end])


def test_a_unit_ends_where_the_prefixs_translation_starts_the_sentences():
    whole, stop = [5, 6, 7], END
    guesses = [[9, stop, 7, stop], [5, stop, 7, stop], [9, stop, 7, stop], [5, 6, 8, stop], [9, 6, 7, stop]]
    assert find_units(guesses, whole, {stop}) == [False, True, False, False, True]
