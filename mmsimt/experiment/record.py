"""What is written beside a model when its training ends."""

import json
import platform
from importlib import metadata
from pathlib import Path

import safetensors.torch
import torch

from mmsimt.config.folders import CHECKPOINT, RECORD
from mmsimt.config.schema import SystemConfig
from mmsimt.experiment.provenance import Origins
from mmsimt.experiment.threshold import Curves
from mmsimt.training.loop import Trainer
from mmsimt_common.files import replacing, write_text

OBJECTIVE_WEIGHTS = "objective.safetensors"  # for the user to look at; the model does without them
PACKAGES = ("mmsimt", "torch", "sentencepiece", "sacrebleu")


def finish(folder: Path, system: SystemConfig, origins: Origins, trainer: Trainer, curves: Curves) -> None:
    """The record comes last but for the checkpoint's removal, since it says that the model is whole."""
    own = {name: each for name, each in trainer.objective.own_state().items() if torch.is_tensor(each)}
    if own:
        copies = {name: each.to("cpu", copy=True).contiguous() for name, each in own.items()}
        with replacing(folder / OBJECTIVE_WEIGHTS) as partial:
            safetensors.torch.save_file(copies, partial)
    record = {
        "seed": trainer.seed,
        "config": system.model_dump(mode="json"),
        "data": origins.files,
        "plugins": origins.code,
        "curves": curves,
        "dropped": trainer.dataset.corpus.summary["dropped"],
        "pairs": len(trainer.dataset.pairs),
        "parameters": count_parameters(trainer.model.network),
        "seconds": round(trainer.progress.seconds, 1),
        "device": f"{trainer.team.size} x {trainer.device.type}, {'bfloat16' if trainer.half else 'float32'}",
        "versions": {"python": platform.python_version()} | {name: metadata.version(name) for name in PACKAGES},
    }
    write_text(folder / RECORD, json.dumps(record, indent=2) + "\n")
    (folder / CHECKPOINT).unlink()


def count_parameters(module: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())
