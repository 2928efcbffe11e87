import itertools
import math

import pytest
import torch

from mmsimt.lattice import best_path, log_likelihood, poisson_log_prior, posteriors, switch_log_probs

LENGTHS = [(5, 4), (1, 3), (4, 1), (1, 1), (3, 4), (2, 2)]  # (source, target)


def random_batch(lengths=LENGTHS, seed=0, dtype=torch.float64):
    """Return tokens, logits, source lengths, target lengths and a prior."""
    generator = torch.Generator().manual_seed(seed)
    sources, targets = torch.tensor(lengths).T
    noise = torch.randn(3, len(lengths), targets.max(), sources.max(), generator=generator, dtype=torch.float64)
    tokens, logits, prior = (x.to(dtype).requires_grad_() for x in (-2 * noise[0].abs(), 2 * noise[1], -noise[2].abs()))
    return tokens, logits, sources, targets, prior


def switch(logits, m, row, start, end):
    """The probability of reading from `start` to `end`, then writing."""
    write = logits[row, end].sigmoid() if end < m - 1 else 1
    return write * (1 - logits[row, start:end].sigmoid()).prod()


def every_path(scores, logits, m, n):
    """Map each path, as a column per piece, to its probability."""
    paths = [(*path, m - 1) for path in itertools.combinations_with_replacement(range(m), n - 1)]
    return {
        path: math.prod(
            scores[row, end].exp() * switch(logits, m, row, start, end)
            for row, (start, end) in enumerate(itertools.pairwise((0, *path)))
        )
        for path in paths
    }


def sorted_top_k(scores, logits, m, n, k):
    previous = [scores.new_tensor(float(column == 0)) for column in range(m)]
    for row in range(n):
        terms = [[previous[s] * switch(logits, m, row, s, i) for s in range(i + 1)] for i in range(m)]
        previous = [scores[row, i].exp() * sum(sorted(terms[i], reverse=True)[:k]) for i in range(m)]
    return previous[-1]


def assert_same_values_and_gradients(actual, expected, inputs):
    torch.testing.assert_close(actual, expected)
    weights = torch.linspace(-1, 2, len(actual), dtype=actual.dtype)
    torch.testing.assert_close(*(torch.autograd.grad(x, inputs, weights) for x in (actual, expected)))


@pytest.mark.parametrize(
    ("with_prior", "top_k", "expected"),
    [(False, None, -1.688067), (True, None, -1.829101), (True, 2, -1.966189), (True, 1, -2.921954)],
)
def test_worked_example(with_prior, top_k, expected):
    tokens = torch.tensor([[[0.2, 0.6, 0.7], [0.1, 0.3, 0.8], [0.5, 0.5, 0.9]]]).log()
    logits = torch.tensor([[[0, 1, -2], [-1, 0.5, 0], [-3, -1, 2]]])
    three = torch.tensor([3])
    prior = poisson_log_prior(three, three, rate=3.0, offset=0.0) if with_prior else None
    assert log_likelihood(tokens, logits, three, three, prior, top_k).item() == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize(("seed", "pruned"), [(0, False), (1, False), (2, True), (3, True)])
def test_agrees_with_enumeration(seed, pruned):
    batch = tokens, logits, sources, _, prior = random_batch(seed=seed)
    if pruned:
        drop = torch.rand(tokens.shape, generator=torch.Generator().manual_seed(seed)) < 0.4
        drop &= torch.arange(5) < sources[:, None, None] - 1
        tokens.data[drop] = logits.data[drop] = -math.inf
    sentences = [every_path(tokens[b] + prior[b], logits[b], m, n) for b, (m, n) in enumerate(LENGTHS)]
    totals = torch.stack([sum(paths.values()) for paths in sentences])
    expected_posteriors, expected_best = torch.zeros_like(tokens), torch.zeros(tokens.shape[:2], dtype=torch.long)
    for b, paths in enumerate(sentences):
        for path, probability in paths.items():
            expected_posteriors[b, range(len(path)), path] += (probability / totals[b]).item()
        expected_best[b, : LENGTHS[b][1]] = torch.tensor(max(paths, key=paths.get)) + 1

    assert_same_values_and_gradients(log_likelihood(*batch), totals.log(), (tokens, logits, prior))
    torch.testing.assert_close(posteriors(*batch), expected_posteriors)
    assert torch.equal(best_path(*batch), expected_best)


@pytest.mark.parametrize("k", [1, 2, 3, 5, 9])
def test_top_k_agrees_with_sorting_every_cell(k):
    lengths = [*LENGTHS, (7, 5)]
    batch = tokens, logits, _, _, prior = random_batch(lengths, seed=k)
    expected = [sorted_top_k(tokens[b] + prior[b], logits[b], m, n, k) for b, (m, n) in enumerate(lengths)]
    assert_same_values_and_gradients(log_likelihood(*batch, k), torch.stack(expected).log(), (tokens, logits, prior))


def test_switch_distribution():
    _, logits, sources, targets, _ = random_batch()
    expected = torch.zeros(len(LENGTHS), 4, 5, 5, dtype=torch.float64)
    for b, (m, n) in enumerate(LENGTHS):
        for row, (start, end) in itertools.product(range(n), itertools.combinations_with_replacement(range(m), 2)):
            expected[b, row, start, end] = switch(logits[b], m, row, start, end)
    actual = switch_log_probs(logits, sources, targets).exp()
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(actual[0].sum(-1), torch.ones(4, 5, dtype=torch.float64))


@pytest.mark.parametrize("top_k", [None, 2])
@pytest.mark.parametrize("junk", [math.nan, math.inf, -math.inf])
def test_padding_is_ignored(junk, top_k):
    clean, dirty = random_batch(), random_batch()
    padding = (torch.arange(5) >= clean[2][:, None, None]) | (torch.arange(4)[:, None] >= clean[3][:, None, None])
    for index in (0, 1, 4):
        dirty[index].data[padding] = junk
    totals = [log_likelihood(*batch, top_k) for batch in (clean, dirty)]
    assert torch.equal(*totals)
    sum(totals).sum().backward()
    for index in (0, 1, 4):
        assert torch.equal(dirty[index].grad, clean[index].grad)
        assert not dirty[index].grad[padding].any()


@pytest.mark.parametrize("top_k", [None, 2])
def test_a_sentence_without_a_path_gets_no_gradient(top_k):
    batch = tokens, logits, *_ = random_batch()
    tokens.data[0, 1] = -math.inf
    total = log_likelihood(*batch, top_k)
    total.sum().backward()
    assert total[0] == -math.inf and total[1:].isfinite().all()
    assert not tokens.grad[0].any() and not logits.grad[0].any() and logits.grad.isfinite().all()
    assert not best_path(*batch)[0].any()


@pytest.mark.parametrize("top_k", [None, 2])
def test_nan_inside_a_sentence_is_not_hidden(top_k):
    batch = random_batch()
    batch[0].data[0, 1, 2] = math.nan
    assert log_likelihood(*batch, top_k).isnan().tolist() == [True] + [False] * 5


@pytest.mark.parametrize(("m", "n", "top_k"), [(400, 400, None), (400, 400, 5), (2, 200, None), (200, 2, None)])
def test_float32_agrees_with_float64_on_long_saturated_lattices(m, n, top_k):
    results = []
    for dtype in (torch.float32, torch.float64):
        tokens, logits, sources, targets, _ = random_batch([(m, n)], dtype=dtype)
        logits.data = 50 * logits.data.sign()
        prior = poisson_log_prior(sources, targets, dtype=dtype)
        total = log_likelihood(tokens, logits, sources, targets, prior, top_k)
        assert total.dtype == dtype and total.isfinite()
        results.append([x.double() for x in (total, *torch.autograd.grad(total, (tokens, logits)))])
    torch.testing.assert_close(results[0], results[1], rtol=2e-6, atol=1e-3)
    torch.testing.assert_close(results[0][1].sum(2), torch.ones(1, n).double(), rtol=0, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_types_are_lifted_under_autocast(dtype):
    tokens, logits, sources, targets, prior = random_batch(dtype=dtype)
    with torch.autocast("cpu", dtype):
        total = log_likelihood(tokens, logits, sources.int(), targets.int(), prior)
        total.sum().backward()
    assert torch.equal(total, log_likelihood(tokens.float(), logits.float(), sources, targets, prior.float()))
    assert logits.grad.dtype == dtype


def test_compiles_to_one_graph_for_all_lengths():
    def loss(tokens, logits, sources, targets):
        prior = poisson_log_prior(sources, targets, shape=tokens.shape[1:])
        return log_likelihood(tokens, logits, sources, targets, prior)

    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True, dynamic=True)
    for lengths, stance in ((LENGTHS, "default"), ([(7, 9), (3, 2)], "fail_on_recompile")):
        tokens, logits, sources, targets, _ = random_batch(lengths)
        batch = tokens, logits, sources.clone(), targets.clone()
        with torch.compiler.set_stance(stance):
            assert_same_values_and_gradients(compiled(*batch), loss(*batch), batch[:2])


def test_compiles_with_one_tensor_for_both_lengths():
    tokens, logits, lengths, _, _ = random_batch([(3, 3), (2, 2)])
    batch = tokens, logits, lengths, lengths
    compiled = torch.compile(log_likelihood, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(*batch), log_likelihood(*batch))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"token_log_probs": torch.zeros(4, 5)}, r"token_log_probs must be \[batch, target, source\]"),
        ({"write_logits": torch.zeros(6, 5, 4)}, "write_logits must have the shape"),
        ({"log_prior": torch.zeros(6, 4, 4)}, "log_prior must have the shape"),
        ({"source_lengths": torch.ones(6)}, "source_lengths must be .* integers"),
        ({"target_lengths": torch.tensor([1, 2])}, "same batch size"),
        ({"source_lengths": torch.full((6,), 6)}, "source_lengths must be between 1 and the lattice's 5, not 6"),
        ({"target_lengths": torch.full((6,), 0)}, "target_lengths must be between 1"),
        ({"top_k": 0}, "top_k"),
    ],
)
def test_bad_arguments_are_named(change, message):
    names = "token_log_probs", "write_logits", "source_lengths", "target_lengths", "log_prior"
    with pytest.raises(ValueError, match=message):
        log_likelihood(**dict(zip(names, random_batch(), strict=True)) | change)
