"""`mmsimt run` and `mmsimt train`."""

import itertools
import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import torch

from mmsimt.config.recorded import recorded_experiment
from mmsimt.config.schema import Experiment
from mmsimt.evaluation.metrics import parse_metrics
from mmsimt.evaluation.report.publishing import check_folder
from mmsimt.evaluation.results import Point
from mmsimt.experiment.folder import go_on, lock, record_experiment, started_folders
from mmsimt.experiment.inputs import check_files, looks_tokenized
from mmsimt.experiment.plan import describe_plan
from mmsimt.experiment.provenance import adopt_first_format
from mmsimt.experiment.scoring import score_system
from mmsimt.experiment.systems import Systems
from mmsimt.models.hub.linear import keep_few_kernels
from mmsimt.policies import expand, parse_policy
from mmsimt_common.devices import choose_device
from mmsimt_common.errors import UserError
from mmsimt_common.processes import Team, torchrun_team
from mmsimt_common.progress import activity

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    points: set[Point]  # those that the config lists
    table: str  # the report's main tables; empty without curves, and in all processes but the first


def train(experiment: Experiment, out: Path, name: str, device: str | None = None) -> Path:
    """Trains one system, and returns its model's folder."""
    with _open(experiment, out, device, [name], 1) as (experiment, team, chosen):
        return Systems(experiment, out, team, chosen).train(name)


def run(experiment: Experiment, out: Path, device: str | None = None) -> Outcome:
    """Trains and scores every system, skipping what is finished, and writes the report."""
    from mmsimt.evaluation.report.writing import write_report  # matplotlib is slow to import

    check_reportable(experiment)
    check_folder(out / "report")
    with _open(experiment, out, device, experiment.systems, experiment.repeats) as (experiment, team, chosen):
        points: set[Point] = set()
        for repeat in range(experiment.repeats):
            systems = Systems(experiment, out, team, chosen, repeat)
            for name in experiment.systems:
                points.update(score_system(systems, name))
        team.wait()
        if not team.leads or not points:
            return Outcome(points, "")
        with activity("Writing the report"):
            return Outcome(points, write_report([out], out / "report", only=points, **dict(experiment.report)))


def dry_run(experiment: Experiment, out: Path, name: str | None = None) -> str:
    """The plan for the whole run or for one system, after the checks that need no data to be fetched or read."""
    check_reportable(experiment)
    for system in experiment.systems.values():
        if system.data.root or not system.data.corpus:
            check_files(system)
    experiment = go_on(out, _with_form_of_text(experiment, out, recorded_experiment(out)))
    return describe_plan(experiment, out, [name] if name else experiment.systems, 1 if name else experiment.repeats)


def check_reportable(experiment: Experiment) -> None:
    """Finds before training what would stop the report after it."""
    parse_metrics(experiment.metrics)
    curves: list[tuple[str, str]] = []
    for name, system in experiment.systems.items():
        for label, pair in system.curves_and_pairs(name):
            if (label, pair) in curves:
                raise UserError(f"systems.{name}.curves: another system has a curve named {label!r}")
            curves.append((label, pair))
        for spec in itertools.chain(*(system.curves or {}).values()):
            for setting in expand(spec):
                parse_policy(setting)
    labels = list(dict.fromkeys(label for label, _ in curves))
    if experiment.report.baseline not in (None, *labels):
        raise UserError(
            f"report.baseline: there is no curve {experiment.report.baseline!r}. Curves: {', '.join(labels)}"
        )


@contextmanager
def _open(
    experiment: Experiment, out: Path, device: str | None, names: Collection[str], repeats: int
) -> Iterator[tuple[Experiment, Team, torch.device]]:
    """Takes the folder, shows the plan, and gives the experiment as it goes on there."""
    if any(experiment.systems[name].training.objective == "adapt" for name in experiment.in_training_order(names)):
        keep_few_kernels()
    chosen = choose_device(device)
    if chosen.type == "cuda":
        torch.cuda.set_device(chosen)
    with torchrun_team(gpus=chosen.type == "cuda") as team, lock(out) if team.leads else nullcontext():
        recorded = recorded_experiment(out)
        experiment = go_on(out, _with_form_of_text(experiment, out, recorded))
        team.wait()
        plan = describe_plan(experiment, out, names, repeats)
        if team.leads:
            log.info("%s", plan)
            if recorded:
                adopt_first_format(out, recorded)
            record_experiment(out, experiment)
        team.wait()
        with activity(f"Working in {out}", announce=False) if team.leads else nullcontext():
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
