"""Scores a system's curves, and keeps a result only while all that it was made from is as it was."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from mmsimt.config.schema import System
from mmsimt.decoding.model import Model
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.origin import Origin
from mmsimt.evaluation.results import Point, off_curve, save_point, stored_origin
from mmsimt.evaluation.testset import StoredImages, TestSet
from mmsimt.experiment.systems import Systems
from mmsimt.policies import expand

log = logging.getLogger(__name__)


def score_system(systems: Systems, name: str) -> list[Point]:
    """Trains it if need be, scores what is missing or out of date, and returns all of its points."""
    folder, out, team = systems.train(name), systems.out, systems.team
    if systems.experiment.systems[name].curves == {}:
        return []
    model, inputs = Model.load(folder), systems.inputs(name)
    model.network.to(systems.device)
    if inputs.features and model.card.detector:
        model.check_detector(inputs.features.detector, inputs.features.path)
    work = list(_work(systems, name, model))
    team.wait()  # nobody is writing results while the leader reads them
    with team.leader_first():
        origins = {point: origin for _, _, own in work for point, origin in own.items()}
        for outdated in off_curve(out, origins) if team.leads else ():
            outdated.delete()  # even a setting that the config no longer lists must not stay on the curve
    for translator, test_set, own in work:
        mine = list(own)[team.rank :: team.size]
        if missing := [point for point in mine if stored_origin(out, point) != own[point]]:
            where = f"{missing[0].pair} {missing[0].split}, image {missing[0].image}"
            log.info("Scoring %s on %s: %d settings", folder.name, where, len(missing))
            logs = test_set.decode(translator, [point.policy for point in missing])
            for point, instances in zip(missing, logs, strict=True):
                save_point(out, point, instances, own[point])
    return list(origins)


def _work(systems: Systems, name: str, model: Model) -> Iterator[tuple[Translator, TestSet, dict[Point, Origin]]]:
    """The points that are decoded together."""
    inputs = systems.inputs(name)
    for split, files in {"valid": inputs.data.valid, "test": inputs.data.test}.items():
        for pair, sentences in inputs.test_sets(files).items() if files else ():
            translator = Translator(model.for_pair(pair))
            curves = inputs.system.curves or {name: (translator.model.direction.policy,)}
            settings = [(label, each) for label, specs in curves.items() for spec in specs for each in expand(spec)]
            for image, test_set in _image_conditions(inputs.system, sentences, split, systems.seed).items():
                points = [Point(*each, split, systems.seed, image, pair) for each in settings]
                origins = test_set.origins(translator, [point.policy for point in points])
                yield translator, test_set, dict(zip(points, origins, strict=True))


def _image_conditions(system: System, test_set: TestSet, split: str, seed: int) -> dict[str, TestSet]:
    if not isinstance(test_set.images, StoredImages):
        return {"none": test_set}
    without = replace(test_set, images=None)
    if system.image_ablation and split == "test":
        conditions = {"right": test_set, "shuffled": replace(test_set, images=test_set.images.shuffled(seed))}
        return conditions if system.model.needs_image else conditions | {"none": without}
    return {"right": test_set}
