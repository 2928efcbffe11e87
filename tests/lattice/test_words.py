import pytest
import torch
from torch.nn.functional import cross_entropy

from mmsimt.lattice import weighted_nll, word_scores, words

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]),
]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(words, "MIN_CHUNK_CELLS", 16)
    monkeypatch.setattr(words, "CPU_CHUNK_LOGITS", 1000)
    monkeypatch.setattr(words, "GPU_CHUNK_LOGITS", 1000)


def random_cells(cells=37, vocab=401, dtype=torch.float64, device="cpu"):
    """Return states (not contiguous), weight, targets and cell weights."""
    generator = torch.Generator().manual_seed(0)
    states, weight, cell_weights = (
        torch.randn(shape, generator=generator).to(device, dtype) for shape in ((9, cells), (vocab, 9), (cells,))
    )
    targets = torch.randint(vocab, (cells,), generator=generator).to(device)
    return states.T.requires_grad_(), weight.requires_grad_(), targets, cell_weights.requires_grad_()


def full_logits_loss(states, weight, targets, cell_weights, smoothing):
    losses = cross_entropy(states @ weight.T, targets, reduction="none", label_smoothing=smoothing)
    return (cell_weights * losses).sum()


def word_scores_loss(states, weight, targets, cell_weights, smoothing):
    return -(cell_weights * word_scores(states, weight, targets, smoothing).log_probs).sum()


def value_and_gradients(loss, batch, smoothing=0.1):
    value = loss(*batch, smoothing)
    return value, *torch.autograd.grad(0.7 * value, [tensor for tensor in batch if tensor.requires_grad])


both_losses = pytest.mark.parametrize("loss", [weighted_nll, word_scores_loss])


@both_losses
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("cells", "smoothing"), [(37, 0.0), (37, 0.1), (1, 0.1), (0, 0.0)])
def test_agrees_with_cross_entropy(loss, device, cells, smoothing):
    batch = random_cells(cells, device=device)
    torch.testing.assert_close(*(value_and_gradients(f, batch, smoothing) for f in (loss, full_logits_loss)))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("chunk", [16, 17])
def test_consistency_pulls_each_cell_towards_its_twin(device, chunk, monkeypatch):
    monkeypatch.setattr(words, "MIN_CHUNK_CELLS", chunk)
    states, weight, targets, cell_weights = random_cells(38, device=device)
    logits = states @ weight.T
    twins = logits.detach().softmax(1).view(19, 2, -1).flip(1).flatten(0, 1)
    plain = full_logits_loss(states, weight, targets, cell_weights, 0.1)
    expected = plain + 1.5 * (cell_weights * cross_entropy(logits, twins, reduction="none")).sum()
    value = weighted_nll(states, weight, targets, cell_weights, 0.1, consistency=1.5)
    torch.testing.assert_close(value, plain)
    torch.testing.assert_close(*(torch.autograd.grad(each, (states, weight)) for each in (value, expected)))
    with pytest.raises(ValueError, match="pairs"):
        weighted_nll(states[1:], weight, targets[1:], consistency=1)


@both_losses
@pytest.mark.parametrize("frozen", [0, 1])
def test_either_side_may_be_frozen(loss, frozen):
    batch = random_cells()
    batch[frozen].requires_grad_(False)
    torch.testing.assert_close(*(value_and_gradients(f, batch) for f in (loss, full_logits_loss)))


@both_losses
def test_a_hopeless_target_keeps_its_loss(loss):
    states, *rest = random_cells(dtype=torch.float32)
    expected = full_logits_loss(100 * states, *rest, 0.0)
    torch.testing.assert_close(loss(100 * states, *rest, 0.0), expected, rtol=1e-5, atol=0)


@both_losses
@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_is_as_accurate_as_plain_autocast_on_confident_cells(loss, device):
    states, weight, _, cell_weights = random_cells(200, dtype=torch.float32, device=device)
    batch = 3 * states, weight, (states @ weight.T).argmax(1), cell_weights.detach()
    exact = value_and_gradients(full_logits_loss, batch, 0.0)
    with torch.autocast(device, torch.bfloat16):
        ours, plain = (value_and_gradients(f, batch, 0.0) for f in (loss, full_logits_loss))
    assert ours[0].dtype == torch.float32 and ours[0] != exact[0]
    for our_result, plain_result, exact_result in zip(ours, plain, exact, strict=True):
        assert (our_result - exact_result).norm() < 1.2 * (plain_result - exact_result).norm()


@pytest.mark.parametrize("vocab", [2, 255, 256, 401])
def test_two_best_scores(vocab):
    states, weight, targets, _ = random_cells(500, vocab)
    weight.data[-1] = weight.data[0]  # a tie
    best = word_scores(states, weight, targets, 0.1).best
    assert not best.requires_grad
    torch.testing.assert_close(best, (states @ weight.T).log_softmax(1).topk(2).values)


@both_losses
def test_no_allocation_approaches_the_full_logits(loss):
    batch = random_cells(320)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        value_and_gradients(loss, batch)
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < 320 * 401 * 8 / 10


@both_losses
def test_compiles_to_one_graph(loss):
    batch = random_cells(dtype=torch.float32)
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(*(value_and_gradients(f, batch) for f in (compiled, loss)))


def test_bad_arguments_are_named():
    states, weight, targets, cell_weights = random_cells()
    with pytest.raises(ValueError, match="states and weight"):
        word_scores(states, weight.T, targets)
    with pytest.raises(ValueError, match="targets"):
        weighted_nll(states, weight, targets[1:])
    with pytest.raises(ValueError, match="cell_weights"):
        weighted_nll(states, weight, targets, cell_weights[:, None])
    with pytest.raises(ValueError, match="label_smoothing"):
        weighted_nll(states, weight, targets, label_smoothing=1.5)
