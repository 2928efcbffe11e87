"""Optimisers and learning-rate schedules."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from mmsimt.config.schema import TrainingConfig
from mmsimt_common.devices import fast_half
from mmsimt_common.torch_private import scale_and_add_

DECAY_SHARE = 0.7  # of a linear schedule
PLATEAU = 2  # validations without progress before the rate is halved
HIDDEN_LAYERS = (nn.Linear, nn.RNNBase, nn.RNNCellBase, nn.MultiheadAttention)


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised (Jordan et al. 2024), scaled to take AdamW's learning rate.

    `torch.optim.Muon` iterates one matrix at a time and always in bfloat16, which most CPUs only emulate.
    Here a group holds matrices of one shape, and they are iterated together. One without a gradient is left as it is.
    """

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        by_shape: dict[torch.Size, list[Tensor]] = {}
        for matrix in matrices:
            by_shape.setdefault(matrix.shape, []).append(matrix)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            every = group["params"]
            places = [place for place, matrix in enumerate(every) if matrix.grad is not None]
            if not places:
                continue
            state, matrices = self.state[every[0]], [every[place] for place in places]
            if "momentum" not in state:
                state["momentum"] = every[0].new_zeros(len(every), *every[0].shape)
            gradients = torch.stack([matrix.grad for matrix in matrices])
            if len(places) == len(every):
                momentum = state["momentum"].lerp_(gradients, 0.05)
            else:
                momentum = state["momentum"][places] = state["momentum"][places].lerp_(gradients, 0.05)
            updates = _orthogonalize(gradients.lerp_(momentum, 0.95))
            step_size = group["lr"] * 0.2 * max(matrices[0].shape) ** 0.5
            scale_and_add_(matrices, 1 - group["lr"] * group["weight_decay"], updates.float().unbind(), -step_size)


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize(matrices.mT).mT
    result = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-7)
    result = result.to(torch.bfloat16 if fast_half(result.device) else torch.float32).contiguous()
    for _ in range(5):
        gram = result @ result.mT
        result = torch.baddbmm(result, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), result, beta=3.4445)
    return result


def make_optimizers(module: nn.Module, config: TrainingConfig) -> list[torch.optim.Optimizer]:
    """Under `muon`, the hidden layers' matrices get Muon and all else AdamW."""
    hidden, decayed, plain = [], [], []
    matrices = _hidden_matrices(module) if config.optimizer == "muon" else set()
    for parameter in module.parameters():
        if not parameter.requires_grad:
            continue
        if parameter.ndim < 2:
            plain.append(parameter)
        elif parameter in matrices:
            hidden.append(parameter)
        else:
            decayed.append(parameter)
    groups = [{"params": decayed, "weight_decay": config.weight_decay}, {"params": plain, "weight_decay": 0.0}]
    adamw = torch.optim.AdamW(groups, config.learning_rate, betas=(0.9, 0.98), fused=True)
    return [adamw, Muon(hidden, config.learning_rate, config.weight_decay)] if hidden else [adamw]


def _hidden_matrices(module: nn.Module) -> set[Tensor]:
    """Those of linear, recurrent and attention layers, unless they are tiny or another kind of module shares them."""
    hidden: set[Tensor] = set()
    others: set[Tensor] = set()
    for each in module.modules():
        (hidden if isinstance(each, HIDDEN_LAYERS) else others).update(each.parameters(recurse=False))
    return {matrix for matrix in hidden - others if matrix.ndim == 2 and min(matrix.shape) > 4}


def learning_rate(config: TrainingConfig, step: int, done: float, halvings: int) -> float:
    """The rate of update `step` (from 1), when the share `done` of training lies behind."""
    factor = {
        "linear": min(1.0, (1 - done) / DECAY_SHARE),
        "inverse-sqrt": min(1.0, (max(config.warmup, 1) / step) ** 0.5),
        "plateau": 0.5**halvings,
        "constant": 1.0,
    }[config.schedule]
    return config.learning_rate * factor * min(1.0, step / max(config.warmup, 1))
