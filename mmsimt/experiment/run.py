"""`mmsimt run` and `mmsimt train`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from mmsimt.config.schema import Experiment, System
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.results import Point, has_point, save_point
from mmsimt.evaluation.testset import StoredImages, TestSet
from mmsimt.experiment.folder import claim
from mmsimt.experiment.inputs import Inputs
from mmsimt.experiment.systems import Systems
from mmsimt.policies import expand, parse_policy
from mmsimt.training.processes import Team
from mmsimt_features.devices import choose_device
from mmsimt_features.errors import UserError

log = logging.getLogger(__name__)


def train(experiment: Experiment, out: Path, name: str, device: str | None = None) -> Path:
    """Trains one system, and returns its model's folder."""
    with _team(experiment, out, device) as team:
        return Systems(experiment, out, team).train(name)


def run(experiment: Experiment, out: Path, device: str | None = None) -> str:
    """Trains and scores every system, skipping what is finished, and returns the report's main table."""
    _check_curves(experiment)
    with _team(experiment, out, device) as team:
        for repeat in range(experiment.repeats):
            systems = Systems(experiment, out, team, repeat)
            for name in experiment.systems:
                _score(systems, name, systems.train(name))
        team.wait()
        if not team.leads:
            return ""
        from mmsimt.evaluation.report import write_report  # pandas and matplotlib are slow to import

        return write_report([out], out / "report", **dict(experiment.report))


@contextmanager
def _team(experiment: Experiment, out: Path, device: str | None) -> Iterator[Team]:
    team = Team(choose_device(device))
    with claim(out, experiment) if team.leads else nullcontext():
        team.wait()
        yield team


def _check_curves(experiment: Experiment) -> None:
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


def _score(systems: Systems, name: str, folder: Path) -> None:
    system, out, team = systems.experiment.systems[name], systems.out, systems.team
    if system.curves == {}:
        return
    translator = Translator.load(folder, str(team.device))
    inputs = Inputs(system, out, team)
    data = inputs.data
    curves = system.curves or {name: (translator.model.card.policy,)}
    splits = {"valid": data.valid} | ({"test": data.test} if data.test else {})
    for split, files in splits.items():
        for image, test_set in _image_conditions(system, inputs.test_set(files), split, systems.seed).items():
            points = [
                Point(label, setting, split, systems.seed, image, f"{data.source}-{data.target}")
                for label, specs in curves.items()
                for spec in specs
                for setting in expand(spec)
            ]
            if missing := [point for point in points[team.rank :: team.size] if not has_point(out, point)]:
                log.info("Scoring %s on %s, image %s: %d settings", folder.name, split, image, len(missing))
                logs = test_set.decode(translator, [point.policy for point in missing])
                for point, instances in zip(missing, logs, strict=True):
                    save_point(out, point, instances)


def _image_conditions(system: System, test_set: TestSet, split: str, seed: int) -> dict[str, TestSet]:
    if not isinstance(test_set.images, StoredImages):
        return {"none": test_set}
    without = replace(test_set, images=None)
    if system.image_ablation and split == "test":
        conditions = {"right": test_set, "shuffled": replace(test_set, images=test_set.images.shuffled(seed))}
        return conditions if system.model.needs_image else conditions | {"none": without}
    return {"right": test_set}
