import pytest
import torch

from mmsimt.models.gru import GruCell
from mmsimt.models.layers import Dropout, attend, prefix_mask


def test_the_gru_cell_is_torchs():
    torch.manual_seed(0)
    ours, theirs = GruCell(5, 7), torch.nn.GRUCell(5, 7)
    for own, name in ((ours.project, "ih"), (ours.recur, "hh")):
        own.weight, own.bias = getattr(theirs, f"weight_{name}"), getattr(theirs, f"bias_{name}")
    inputs, hidden = torch.randn(3, 5), torch.randn(3, 7)
    torch.testing.assert_close(ours(ours.project(inputs), hidden), theirs(inputs, hidden))


@pytest.mark.parametrize("causal", [True, False])
def test_attention_for_training_equals_torchs_fused_one(causal):
    torch.manual_seed(0)
    query, keys_values = torch.randn(2, 5, 8), torch.randn(2, 5, 16)
    mask = None if causal else prefix_mask(torch.randint(1, 6, (2, 5)), 5)
    fused = attend(query, keys_values, 2, mask)
    torch.testing.assert_close(attend(query.requires_grad_(), keys_values, 2, mask), fused)


def test_pooled_dropout_keeps_the_mean_and_varies():
    torch.manual_seed(0)
    dropout = Dropout(0.3)
    first, second = dropout(torch.ones(4000, 64)), dropout(torch.ones(4000, 64))
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert (first == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.09, abs=0.01)
    assert dropout.eval()(first) is first
