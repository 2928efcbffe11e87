"""Run as a script, this file checks the kernels on the CPU, for which it needs TRITON_INTERPRET=1."""

import math
import os
import subprocess
import sys
from unittest.mock import patch

import pytest
import torch

from mmsimt.lattice import best_path, likelihood, log_likelihood, poisson_log_prior, weighted_nll, word_scores, words
from mmsimt_common import devices

triton = pytest.importorskip("triton")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

RAGGED = [(7, 5), (1, 3), (4, 1), (1, 1), (3, 4)]  # (source, target)
CASES = [
    (RAGGED, None, torch.float32),
    (RAGGED, None, torch.float64),
    (RAGGED, 3, torch.float32),
    ([(6, 3)], 4, torch.float64),
    ([(1, 1)], None, torch.float32),
    ([(2, 32)], None, torch.float32),  # no spare lane
    ([(3, 33)], 2, torch.float32),  # more than one warp
]
LARGE_CASES = [([(400, 400), (2, 200), (200, 2), (131, 257)], top_k, torch.float64) for top_k in (None, 5)]


def results(lengths, top_k, dtype, device):
    generator = torch.Generator().manual_seed(0)
    sources, targets = torch.tensor(lengths).T
    m, n = int(sources.max()), int(targets.max())
    # Not contiguous; saturated, pruned and NaN cells; and, in a full batch, one sentence without a path.
    tokens, logits, chance = torch.randn(3, m, n, len(lengths), generator=generator, dtype=dtype).permute(0, 3, 2, 1)
    logits[chance > 1.5] *= 50
    pruned = (chance < -1) & (torch.arange(m) < sources[:, None, None] - 1)
    padding = (torch.arange(m) >= sources[:, None, None]) | (torch.arange(n)[:, None] >= targets[:, None, None])
    tokens[pruned] = logits[pruned] = tokens[4:, 1:2] = -math.inf
    tokens[padding] = logits[padding] = math.nan
    lattices = [x.to(device).requires_grad_() for x in (tokens, logits)]
    total = log_likelihood(*lattices, sources, targets, top_k=top_k)
    gradients = torch.autograd.grad(total.sum(), lattices)
    return [x.cpu() for x in (total, *gradients, best_path(*lattices, sources, targets))]


def check_against_torch(cases, device):
    for case in cases:
        expected = results(*case, "cpu")
        with patch.object(likelihood, "uses_triton", return_value=True), patch.object(likelihood, "recursion", None):
            torch.testing.assert_close(results(*case, device), expected)


def check_impossible_lengths_give_nan(device):
    from mmsimt.lattice import kernels

    lattice, writes, reads = torch.zeros(3, 3, 2, 2, device=device)
    total, lengths = torch.empty(3, device=device), torch.tensor([2, 3, 0], device=device)
    kernels.solve(lattice, lattice, lengths, lengths, None, total, (writes, reads))
    assert total.isnan().tolist() == [False, True, True]
    assert not writes[1:].any()


def softmax_results(vocab, smoothing, consistency, device):
    generator = torch.Generator().manual_seed(0)
    states, weight = (torch.randn(size, 8, generator=generator).to(device).requires_grad_() for size in (6, vocab))
    weight.data[-1] = weight.data[(weight @ states[0]).argmax()]  # a tie for the best
    targets = torch.randint(vocab, (6,), generator=generator).to(device)
    scores = word_scores(states, weight, targets, smoothing)
    losses = scores.log_probs.square().mean(), weighted_nll(states, weight, targets, None, smoothing, consistency)
    gradients = [each for loss in losses for each in torch.autograd.grad(loss, (states, weight))]
    return [x.cpu() for x in (*scores, *losses, *gradients)]


def check_softmax_against_torch(device):
    for case in [(2, 0.0, 0.0), (64, 0.1, 0.0), (401, 0.1, 1.5), (4099, 0.0, 0.0)]:
        expected = softmax_results(*case, "cpu")
        with patch.object(words, "uses_triton", return_value=True), patch.object(words, "softmax", None):
            torch.testing.assert_close(softmax_results(*case, device), expected, atol=1e-4, rtol=1e-4)


def test_a_triton_that_cannot_start_gives_way_to_torch(monkeypatch):
    class Broken:
        @property
        def active(self):
            raise RuntimeError("Failed to find C compiler.")

    monkeypatch.setattr("triton.runtime.driver", Broken())
    with pytest.warns(UserWarning, match="C compiler"):
        assert not devices._triton_runs.__wrapped__()


def test_kernels_under_the_interpreter():
    # Triton reads the variable when it is imported, so this takes a process of its own.
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    run = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("name", ["forward_kernel", "backward_kernel"])
@pytest.mark.parametrize(
    ("capability", "n", "top_k", "dtype"),
    [(80, 14, None, "fp32"), (90, 100, None, "fp32"), (80, 40, 1, "fp64"), (90, 14, 5, "fp32")],
)
def test_kernels_compile_ahead_of_time(name, capability, n, top_k, dtype, tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget

    from mmsimt.lattice import kernels

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel, constants = getattr(kernels, name), kernels.launch_options(n, top_k)
    options = {"num_warps": constants.pop("num_warps")}
    types = {"sources": "*i64", "targets": "*i64", "n": "i32", "m": "i32"} | dict.fromkeys(constants, "constexpr")
    signature = {argument: types.get(argument, f"*{dtype}") for argument in kernel.arg_names}
    source = triton.compiler.ASTSource(kernel, signature, constants)
    compiled = triton.compile(source, GPUTarget("cuda", capability, 32), options)
    assert f".target sm_{capability}" in compiled.asm["ptx"] and compiled.asm["cubin"]


@pytest.mark.gpu
@needs_gpu
def test_kernels_on_a_device():
    check_against_torch(CASES + LARGE_CASES, "cuda")
    check_impossible_lengths_give_nan("cuda")
    check_softmax_against_torch("cuda")


@pytest.mark.gpu
@needs_gpu
def test_a_step_does_not_wait_for_the_device():
    torch.manual_seed(0)
    states, weight = (torch.randn(size, 16, device="cuda", requires_grad=True) for size in (2 * 5 * 7, 300))
    pieces = torch.randint(300, (len(states),), device="cuda")
    sources, targets = torch.tensor([[7, 3], [5, 4]], device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.autocast("cuda", torch.bfloat16):
            tokens = word_scores(states, weight, pieces).log_probs.view(2, 5, 7)
            prior = poisson_log_prior(sources, targets, shape=(5, 7))
            total = log_likelihood(tokens, states[:, 0].view(2, 5, 7), sources, targets, prior)
            loss = weighted_nll(states, weight, pieces, label_smoothing=0.1) - total.sum()
        loss.backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert states.grad.isfinite().all() and weight.grad.any()


if __name__ == "__main__":
    check_against_torch(CASES, "cpu")
    check_impossible_lengths_give_nan("cpu")
    check_softmax_against_torch("cpu")
