"""`mmsimt evaluate`."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmsimt.commands.checks import check_direction, settle_form
from mmsimt.commands.images import Images
from mmsimt.commands.translate import lines_of
from mmsimt.data.corpus import read_together
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.logs import AUDIO_SUFFIXES
from mmsimt.evaluation.metrics import Metrics
from mmsimt.evaluation.results import Point, check_curves, save_point
from mmsimt.evaluation.scores import score
from mmsimt.evaluation.statistics import bleu_interval
from mmsimt.evaluation.testset import TestSet
from mmsimt.evaluation.unsegmented import score_unsegmented
from mmsimt.policies import expand
from mmsimt_common.errors import UserError
from mmsimt_common.lines import read_lines
from mmsimt_common.progress import activity


@dataclass
class Filing:
    """Where results are kept, and under which names."""

    out: Path
    split: str
    label: str | None  # None names each curve after its policy
    unfinished: bool = False

    def point(self, policy: str, pair: str, has_images: bool) -> Point:
        label = (self.label or policy.partition(":")[0]) + " (unfinished)" * self.unfinished
        return Point(label, policy, self.split, 0, "right" if has_images else "none", pair)


def lists_recordings(path: Path) -> bool:
    """A pipe can be read only once, so it is taken for text."""
    names = list(itertools.islice(filter(None, read_lines(path)), 20)) if path.is_file() else []
    return bool(names) and all(name.lower().endswith(AUDIO_SUFFIXES) for name in names)


def read_test_set(translator: Translator, source: Path, reference: Path, images: Images, tokenized: bool) -> TestSet:
    rows = list(read_together([source, reference]))
    if not any(text for _, text in rows):
        raise UserError(f"{reference} holds no sentences")
    images.check_count(len(rows), source)
    sources, references = [row[0] for row in rows], [row[1] for row in rows]
    tokenized = settle_form(translator.model, {source: sources, reference: references}, tokenized)
    return TestSet(sources, references, images.of_lines(0, len(rows)), tokenized)


def swept(specs: Sequence[str]) -> Sequence[str | None]:
    """Every setting that the --policy options give. Without any, None stands for the model's own."""
    settings: list[str | None] = [setting for spec in specs for setting in expand(spec)]
    return settings or [None]


def evaluate(
    translator: Translator,
    test_set: TestSet,
    source: Path,
    specs: Sequence[str],
    batch_size: int | None,
    filing: Filing | None,
    segment: bool,
    metrics: Metrics,
) -> list[dict[str, Any]]:
    """The scores of each policy."""
    direction = translator.model.direction
    pair = f"{direction.source}-{translator.models[-1].direction.target}"
    chosen = swept(specs)
    policies = [spec or direction.policy for spec in chosen]
    if segment:
        return [
            {"policy": policy} | score_unsegmented(test_set, translator, spec, metrics)
            for policy, spec in zip(policies, chosen, strict=True)
        ]
    if filing:
        points = [filing.point(policy, pair, test_set.images is not None) for policy in policies]
        origins = test_set.origins(translator, chosen)
        check_curves(filing.out, dict(zip(points, origins, strict=True)))
    with lines_of(source), activity(f"Translating {source.name}", announce=False):
        logs = test_set.decode(translator, chosen, batch_size)
    check_direction(translator.model, logs[0])
    pictures = {"pictures": sum(image is not None for image in test_set.images)} if test_set.images else {}
    rows = []
    for place, (policy, log) in enumerate(zip(policies, logs, strict=True)):
        scores = save_point(filing.out, points[place], log, origins[place], metrics) if filing else score(log, metrics)
        rows.append({"policy": policy} | scores | {"BLEU_interval": bleu_interval(log)} | pictures)
    return rows
