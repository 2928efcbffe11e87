"""`mmsimt run` and `mmsimt train`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import torch

from mmsimt.config.schema import Experiment
from mmsimt.evaluation.publishing import check_folder
from mmsimt.evaluation.results import Point
from mmsimt.experiment.folder import go_on, lock, record_experiment, recorded_experiment, started_folders
from mmsimt.experiment.inputs import looks_tokenized
from mmsimt.experiment.provenance import adopt_first_format
from mmsimt.experiment.scoring import score_system
from mmsimt.experiment.systems import Systems
from mmsimt.policies import expand, parse_policy
from mmsimt_features.devices import choose_device
from mmsimt_features.errors import UserError
from mmsimt_features.team import Team, torchrun_team


def train(experiment: Experiment, out: Path, name: str, device: str | None = None) -> Path:
    """Trains one system, and returns its model's folder."""
    with _open(experiment, out, device) as (experiment, team, chosen):
        return Systems(experiment, out, team, chosen).train(name)


def run(experiment: Experiment, out: Path, device: str | None = None) -> str:
    """Trains and scores every system, skipping what is finished, and returns the report's main table."""
    from mmsimt.evaluation.report import write_report  # matplotlib is slow to import

    check_curves(experiment)
    check_folder(out / "report")
    with _open(experiment, out, device) as (experiment, team, chosen):
        points: set[Point] = set()
        for repeat in range(experiment.repeats):
            systems = Systems(experiment, out, team, chosen, repeat)
            for name in experiment.systems:
                points.update(score_system(systems, name))
        team.wait()
        return write_report([out], out / "report", only=points, **dict(experiment.report)) if team.leads else ""


def check_curves(experiment: Experiment) -> None:
    """Finds before training what would stop the report after it."""
    labels: list[str] = []
    for name, system in experiment.systems.items():
        for label, specs in ({name: ()} if system.curves is None else system.curves).items():
            if label in labels:
                raise UserError(f"systems.{name}.curves: another system has a curve named {label!r}")
            labels.append(label)
            for spec in specs:
                for setting in expand(spec):
                    parse_policy(setting)
    if experiment.report.baseline not in (None, *labels):
        raise UserError(
            f"report.baseline: there is no curve {experiment.report.baseline!r}. Curves: {', '.join(labels)}"
        )


@contextmanager
def _open(experiment: Experiment, out: Path, device: str | None) -> Iterator[tuple[Experiment, Team, torch.device]]:
    """Takes the folder, and gives the experiment as it goes on there."""
    chosen = choose_device(device)
    if chosen.type == "cuda":
        torch.cuda.set_device(chosen)
    with torchrun_team(gpus=chosen.type == "cuda") as team, lock(out) if team.leads else nullcontext():
        recorded = recorded_experiment(out)
        experiment = go_on(out, _with_form_of_text(experiment, out, recorded))
        team.wait()
        if team.leads:
            if recorded:
                adopt_first_format(out, recorded)
            record_experiment(out, experiment)
        team.wait()
        yield experiment, team, chosen


def _with_form_of_text(experiment: Experiment, out: Path, recorded: Experiment | None) -> Experiment:
    """Where the config leaves `data.tokenized` open, the run's earlier systems decide, or else the text does."""
    earlier = [system for name, system in (recorded.systems if recorded else {}).items() if started_folders(out, name)]
    systems = dict(experiment.systems)
    for name, system in systems.items():
        if "data.tokenized" not in experiment.given(name) and not system.data.tokenized:
            same = [each.data.tokenized for each in earlier if each.data.train == system.data.train]
            tokenized = same[0] if same else looks_tokenized(system.data)
            systems[name] = system.model_copy(update={"data": system.data.model_copy(update={"tokenized": tokenized})})
    return experiment.model_copy(update={"systems": systems})
