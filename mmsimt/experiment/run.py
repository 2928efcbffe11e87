"""`mmsimt run` and `mmsimt train`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import torch

from mmsimt.config.schema import Experiment, System
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.results import Point, has_point, of_other_models, save_point
from mmsimt.evaluation.testset import StoredImages, TestSet
from mmsimt.experiment.folder import claim
from mmsimt.experiment.systems import Systems
from mmsimt.policies import expand, parse_policy
from mmsimt_features.devices import choose_device
from mmsimt_features.errors import UserError
from mmsimt_features.team import Team, torchrun_team

log = logging.getLogger(__name__)


def train(experiment: Experiment, out: Path, name: str, device: str | None = None) -> Path:
    """Trains one system, and returns its model's folder."""
    with _team(experiment, out, device) as (team, chosen):
        return Systems(experiment, out, team, chosen).train(name)


def run(experiment: Experiment, out: Path, device: str | None = None) -> str:
    """Trains and scores every system, skipping what is finished, and returns the report's main table."""
    check_curves(experiment)
    with _team(experiment, out, device) as (team, chosen):
        points: set[Point] = set()
        for repeat in range(experiment.repeats):
            systems = Systems(experiment, out, team, chosen, repeat)
            for name in experiment.systems:
                points.update(_score(systems, name, systems.train(name)))
        team.wait()
        if not team.leads:
            return ""
        from mmsimt.evaluation.report import write_report  # pandas and matplotlib are slow to import

        return write_report([out], out / "report", only=points, **dict(experiment.report))


@contextmanager
def _team(experiment: Experiment, out: Path, device: str | None) -> Iterator[tuple[Team, torch.device]]:
    chosen = choose_device(device)
    if chosen.type == "cuda":
        torch.cuda.set_device(chosen)
    with torchrun_team(gpus=chosen.type == "cuda") as team, claim(out, experiment) if team.leads else nullcontext():
        team.wait()
        yield team, chosen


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


def _score(systems: Systems, name: str, folder: Path) -> list[Point]:
    """Scores what is missing, and returns all of the system's points."""
    system, out, team = systems.experiment.systems[name], systems.out, systems.team
    if system.curves == {}:
        return []
    translator = Translator.load(folder, str(systems.device))
    inputs, digest = systems.inputs(name), translator.model.digest()
    data = inputs.data
    curves = system.curves or {name: (translator.model.card.policy,)}
    settings = [(label, setting) for label, specs in curves.items() for spec in specs for setting in expand(spec)]
    splits = {"valid": data.valid} | ({"test": data.test} if data.test else {})
    work = [
        (test_set, [Point(*each, split, systems.seed, image, f"{data.source}-{data.target}") for each in settings])
        for split, files in splits.items()
        for image, test_set in _image_conditions(system, inputs.test_set(files), split, systems.seed).items()
    ]
    every = [point for _, points in work for point in points]
    team.wait()  # nobody is writing results while the leader reads them
    with team.leader_first():
        for outdated in of_other_models(out, every, digest) if team.leads else ():
            outdated.delete()  # the system has been trained again
    for test_set, points in work:
        sentences = list(zip(test_set.sources, test_set.references or (), strict=True))
        if missing := [each for each in points[team.rank :: team.size] if not has_point(out, each, sentences)]:
            first = missing[0]
            log.info("Scoring %s on %s, image %s: %d settings", folder.name, first.split, first.image, len(missing))
            logs = test_set.decode(translator, [point.policy for point in missing])
            for point, instances in zip(missing, logs, strict=True):
                save_point(out, point, instances, digest)
    return every


def _image_conditions(system: System, test_set: TestSet, split: str, seed: int) -> dict[str, TestSet]:
    if not isinstance(test_set.images, StoredImages):
        return {"none": test_set}
    without = replace(test_set, images=None)
    if system.image_ablation and split == "test":
        conditions = {"right": test_set, "shuffled": replace(test_set, images=test_set.images.shuffled(seed))}
        return conditions if system.model.needs_image else conditions | {"none": without}
    return {"right": test_set}
