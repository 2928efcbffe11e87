"""How far training has come, and the checkpoint that resumes it."""

import math
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from mmsimt.models.build import rename_first_format
from mmsimt.training.objectives import Objective
from mmsimt_common.errors import UserError
from mmsimt_common.files import replacing


@dataclass
class Progress:
    epoch: int = 0
    batches: int = 0  # done in this epoch
    step: int = 0
    seconds: float = 0.0
    loss: float = 0.0  # summed since the last log line
    pieces: int = 0
    best: tuple[float, float] | None = None
    stale: int = 0  # validations since the best
    halvings: int = 0
    recent: list[dict[str, Tensor]] = field(default_factory=list)  # weights at the last validations
    history: list[dict[str, float]] = field(default_factory=list)

    @property
    def recent_loss(self) -> float:
        """For each piece, since the last log line or else in it."""
        if self.pieces:
            return self.loss / self.pieces
        return next((record["loss"] for record in reversed(self.history) if "loss" in record), math.nan)


def save_checkpoint(path: Path, progress: Progress, objective: Objective, optimizers: list[Optimizer]) -> None:
    """A full disk leaves the last checkpoint as it was."""
    parts = [objective.network.state_dict(), *(optimizer.state_dict() for optimizer in optimizers)]
    try:
        with replacing(path) as partial, partial.open("wb") as file:
            torch.save({"progress": vars(progress), "parts": parts, "objective": objective.own_state()}, file)
    except (OSError, RuntimeError) as error:
        raise UserError(f"Cannot write {path}; is the disk full? The last checkpoint is kept. ({error})") from error


def load_checkpoint(path: Path, objective: Objective, optimizers: list[Optimizer]) -> Progress:
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        _from_first_format(saved, objective.network, optimizers[0])
        parts: list[Any] = [objective.network, *optimizers]
        for part, state in zip(parts, saved["parts"], strict=True):
            part.load_state_dict(state)
        objective.load_own_state(saved.get("objective", {}))
        return Progress(**saved["progress"])
    except (OSError, RuntimeError, ValueError, KeyError, TypeError, EOFError, pickle.UnpicklingError) as error:
        raise UserError(f"{path} is damaged or from another model. Delete it to train from the start.") from error


def _from_first_format(saved: dict[str, Any], network: Any, adamw: Any) -> None:
    """Its fusion's weights had other names, and AdamW had the absent image first among the vectors."""
    weights, optimizer = saved["parts"][:2]
    if "absent_image" not in weights:
        return
    saved["parts"][0] = rename_first_format(weights)
    saved["progress"]["recent"] = list(map(rename_first_format, saved["progress"]["recent"]))
    order = optimizer["param_groups"][1]["params"]
    for place, parameter in enumerate(adamw.param_groups[1]["params"]):
        if parameter is network.fusion.absent_image:
            order.insert(place, order.pop(0))
