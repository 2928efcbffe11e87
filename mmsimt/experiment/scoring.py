"""Scores a system's curves, and keeps a result only while all that it was made from is as it was."""

from collections.abc import Iterator
from dataclasses import replace

from mmsimt.config.schema import SystemConfig
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.metrics import parse_metrics
from mmsimt.evaluation.origin import Origin
from mmsimt.evaluation.results import Point, metric_digests, off_curve, save_point, stored_result
from mmsimt.evaluation.testset import StoredImages, TestSet
from mmsimt.experiment.systems import Systems
from mmsimt.models.model import Model
from mmsimt.policies import expand
from mmsimt_common.progress import activity


def score_system(systems: Systems, name: str) -> list[Point]:
    """Trains it if need be, scores what is missing or out of date, and returns all of its points."""
    folder, out, team = systems.train(name), systems.out, systems.team
    if systems.experiment.systems[name].curves == {}:
        return []
    model = Model.load(folder, systems.experiment.plugins)
    model.network.to(systems.device)
    metrics = parse_metrics(systems.experiment.metrics)
    work = list(_work(systems, name, model))
    team.wait()  # nobody is writing results while the leader reads them
    with team.leader_first():
        origins = {point: origin for _, _, own in work for point, origin in own.items()}
        for outdated in off_curve(out, origins) if team.leads else ():
            outdated.delete()  # even a setting that the config no longer lists must not stay on the curve
    for translator, test_set, own in work:
        missing = []
        for point in list(own)[team.rank :: team.size]:
            stored = stored_result(out, point)
            if stored is None or stored.origin != own[point]:
                missing.append(point)
            elif stored.metrics != metric_digests(metrics):  # its log will do
                save_point(out, point, stored.instances(), own[point], metrics)
        if missing:
            where = f"{missing[0].pair} {missing[0].split}, image {missing[0].image}"
            with activity(f"Scoring {folder.name} on {where}: {len(missing)} settings"):
                logs = test_set.decode(translator, [point.policy for point in missing])
                for point, instances in zip(missing, logs, strict=True):
                    save_point(out, point, instances, own[point], metrics)
    return list(origins)


def _work(systems: Systems, name: str, model: Model) -> Iterator[tuple[Translator, TestSet, dict[Point, Origin]]]:
    """The points that are decoded together."""
    inputs, weights = systems.inputs(name), model.digest()
    for split in (split for split in inputs.data.splits if split != "train"):
        for pair, sentences in inputs.test_sets(split).items():
            if isinstance(sentences.images, StoredImages):
                model.check_detector(sentences.images.store.detector, sentences.images.store.path)
            translator = Translator(model.for_pair(pair))
            curves = inputs.system.curves or {name: (translator.model.direction.policy,)}
            settings = [(label, each) for label, specs in curves.items() for spec in specs for each in expand(spec)]
            for image, test_set in _image_conditions(inputs.system, sentences, split, systems.seed).items():
                points = [Point(*each, split, systems.seed, image, pair) for each in settings]
                origins = test_set.origins(translator, [point.policy for point in points], weights)
                yield translator, test_set, dict(zip(points, origins, strict=True))


def _image_conditions(system: SystemConfig, test_set: TestSet, split: str, seed: int) -> dict[str, TestSet]:
    if not isinstance(test_set.images, StoredImages):
        return {"none": test_set}
    without = replace(test_set, images=None)
    if system.image_ablation and split != "valid":
        conditions = {"right": test_set, "shuffled": replace(test_set, images=test_set.images.shuffled(seed))}
        return conditions if system.model.needs_image else conditions | {"none": without}
    return {"right": test_set}
