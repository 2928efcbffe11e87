"""What a run is about to do. It reads the run folder, and writes and fetches nothing."""

from collections.abc import Iterable
from pathlib import Path

import torch
from tabulate import tabulate

from mmsimt.config.folders import CHECKPOINT, find_model, model_folder
from mmsimt.config.recorded import read_cost
from mmsimt.config.schema import PRETRAINED, Experiment, SystemConfig
from mmsimt.data.subwords import Subwords
from mmsimt.evaluation.report.formats import printable
from mmsimt.evaluation.results import load_points
from mmsimt.models.network import Sizes
from mmsimt_common.errors import UserError
from mmsimt_common.progress import duration
from mmsimt_features.detectors.spec import DEFAULT_DETECTOR, Spec
from mmsimt_features.store import FeatureStore

USUAL_FEATURE_WIDTH = 1024  # for a detector that does not say until it is loaded


def describe_plan(experiment: Experiment, out: Path, names: Iterable[str], repeats: int) -> str:
    """A line for each model, in the order of training."""
    stored, rows = [result.point for result in load_points(out)], []
    for repeat in range(repeats):
        for name in experiment.in_training_order(names):
            system, folder = experiment.systems[name], model_folder(out, name, repeat)
            cost, seed = read_cost(folder), experiment.seed + repeat
            curves = system.curves_and_pairs(name)
            state = "goes on from its checkpoint" if (folder / CHECKPOINT).exists() else "to train"
            rows.append(
                {
                    "System": folder.name,
                    "Objective": system.training.objective,
                    "From": printable(system.init or ""),
                    "Parameters": f"{cost.parameters:,}" if cost else _estimate(experiment, out, name),
                    "Epochs": system.training.epochs,
                    "State": f"trained, in {duration(cost.seconds)}" if cost else state,
                    "Stored results": sum(each.seed == seed and (each.system, each.pair) in curves for each in stored),
                }
            )
    splits = dict.fromkeys(split for system in experiment.systems.values() for split in system.data.splits)
    table = tabulate(rows, "keys", disable_numparse=True, colalign=("left",) * 3 + ("right", "right", "left", "right"))
    return f"The plan for {out}, with the splits {', '.join(splits)}:\n\n{table}\n"


def _estimate(experiment: Experiment, out: Path, name: str) -> str:
    """To two figures. The subwords and the features may not be there yet, so their sizes are guessed."""
    if experiment.systems[name].model.architecture == PRETRAINED:
        return "a small head's"
    chain = [name]
    while experiment.systems[chain[-1]].init in experiment.systems:
        chain.append(str(experiment.systems[chain[-1]].init))
    system, first = experiment.systems[name], experiment.systems[chain[-1]]
    pieces = _pieces(first.init or model_folder(out, chain[-1])) or [first.data.vocabulary] * 2
    with torch.device("meta"):
        sizes = Sizes(pieces[0], pieces[1], first.data.joint_vocabulary, _feature_width(system))
        network = system.model.network_class(system.model, sizes)
        for training in (experiment.systems[each].training for each in chain):
            if head := training.objective_class.trains_head:
                network.add_head(head, training.head_options)
    count = sum(parameter.numel() for parameter in network.parameters())
    return f"about {round(count, 2 - len(str(count))):,}"


def _pieces(model: str | Path) -> list[int]:
    try:
        return [len(Subwords((find_model(model)[0] / f"{side}.spm").read_bytes())) for side in ("source", "target")]
    except (UserError, OSError, ValueError, RuntimeError):  # training says what is wrong with it, if it needs it
        return []


def _feature_width(system: SystemConfig) -> int:
    if system.model.fusion == "none":
        return 0
    if system.features.file:
        return FeatureStore(system.features.file.expanduser()).detector.width
    return Spec.parse(system.features.detector or DEFAULT_DETECTOR).traits.width or USUAL_FEATURE_WIDTH
