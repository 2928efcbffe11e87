"""How far training has come: the checkpoint that resumes it, and the log of its metrics."""

import json
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mmsimt.models.build import rename_first_format
from mmsimt_features.errors import UserError
from mmsimt_features.files import replacing, write_text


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


def save_checkpoint(path: Path, progress: Progress, parts: list[Any]) -> None:
    """`parts` have state dicts. A full disk leaves the last checkpoint as it was."""
    try:
        with replacing(path) as partial, partial.open("wb") as file:
            torch.save({"progress": vars(progress), "parts": [part.state_dict() for part in parts]}, file)
    except (OSError, RuntimeError) as error:
        raise UserError(f"Cannot write {path}; is the disk full? The last checkpoint is kept. ({error})") from error


def load_checkpoint(path: Path, parts: list[Any]) -> Progress:
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        _from_first_format(saved, *parts[:2])
        for part, state in zip(parts, saved["parts"], strict=True):
            part.load_state_dict(state)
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


class MetricsLog:
    """`metrics.jsonl`, and TensorBoard's events if they are asked for."""

    def __init__(self, folder: Path, progress: Progress, tensorboard: bool) -> None:
        self.path = folder / "metrics.jsonl"
        # Lines written after the checkpoint will be written again.
        write_text(self.path, "".join(json.dumps(record) + "\n" for record in progress.history))
        self.events = None
        if tensorboard:
            try:
                from torch.utils.tensorboard import SummaryWriter
            except ImportError:
                raise UserError("training.tensorboard needs an extra: pip install tensorboard") from None
            self.events = SummaryWriter(folder / "tensorboard", purge_step=progress.step + 1)

    def add(self, record: dict[str, float]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")
        if self.events:
            for name in record.keys() - {"step"}:
                self.events.add_scalar(name, record[name], record["step"])
            self.events.flush()


def plot_history(history: list[dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.2), layout="constrained")
    titles = {"loss": "Training loss per piece", "BLEU": "Validation BLEU", "AL_hyp": "Validation lag (AL)"}
    for axes, (key, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        records = [record for record in history if key in record]
        axes.plot([record["step"] for record in records], [record[key] for record in records], marker=".")
        axes.set(title=title, xlabel="Update")
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)
