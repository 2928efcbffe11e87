"""Each undocumented call of torch's gives what its public fallback gives, and is made in one file only."""

import re
from pathlib import Path

import pytest
import torch

from mmsimt_common import torch_private

ROOT = Path(__file__).parents[1]


def results():
    torch.manual_seed(0)
    tensors, updates = list(torch.randn(2, 3, 3)), torch.randn(2, 3, 3).unbind()
    torch_private.scale_and_add_(tensors, 0.9, updates, -0.1)
    with torch.inference_mode():
        linear = torch_private.onednn_linear(torch.randn(2, 5, 8), torch.randn(4, 8))
        maps = torch_private.onednn_convolution(
            torch.randn(1, 4, 6, 6), torch.randn(2, 2, 1, 1), torch.randn(2), (2, 2), 2
        )
    return tensors, linear, maps


def test_the_fallbacks_give_the_same(monkeypatch):
    expected, native = results(), torch_private.cpu_multiplies_bfloat16()
    for name in ("_linear", "_convolution", "_multiply_each", "_add_each"):
        monkeypatch.setattr(torch_private, name, None)
    monkeypatch.setattr(torch_private, "_bfloat16_tests", [None])
    torch.testing.assert_close(results(), expected)
    if hasattr(torch.cpu, "get_capabilities"):  # a release without it has the private calls
        assert torch_private.cpu_multiplies_bfloat16() == native


def test_weights_in_float16_give_the_products_of_float32():
    weight, bias, values = torch.randn(40, 24).bfloat16().float(), torch.randn(40), torch.randn(2, 3, 24)
    if not (linear := torch_private.half_linear(weight, bias)):
        pytest.skip("this processor has no such kernel")
    torch.testing.assert_close(linear(values), torch.nn.functional.linear(values, weight, bias))


def test_no_other_file_makes_such_a_call():
    files = [path for name in ("mmsimt", "mmsimt_common", "features") for path in (ROOT / name).rglob("*.py")]
    private = re.compile(r"\btorch(\.\w+)*\._[a-z]|torch\.ops\.(mkldnn|quantized)|torch\.mkldnn_")
    assert [path.name for path in files if private.search(path.read_text())] == ["torch_private.py"]
