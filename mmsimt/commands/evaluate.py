"""`mmsimt evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmsimt.commands.images import Images
from mmsimt.commands.translate import lines_of
from mmsimt.data.corpus import read_together
from mmsimt.decoding.model import Card
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.results import Point, of_other_models, save_point
from mmsimt.evaluation.scores import score
from mmsimt.evaluation.statistics import bleu_interval
from mmsimt.evaluation.testset import TestSet
from mmsimt.evaluation.unsegmented import score_unsegmented
from mmsimt.policies import expand
from mmsimt_features.errors import UserError


@dataclass
class Filing:
    """Where results are kept, and under which names."""

    out: Path
    split: str
    label: str | None  # None names each curve after its policy
    model: str  # the digest of the weights

    def points(self, card: Card, policies: Sequence[str], has_images: bool) -> list[Point]:
        """Refuses a curve that would mix two models, or replace one's results with another's."""
        image, pair = "right" if has_images else "none", f"{card.source}-{card.target}"
        points = [Point(self.label or each.partition(":")[0], each, self.split, 0, image, pair) for each in policies]
        if others := of_other_models(self.out, points, self.model):
            raise UserError(
                f"{self.out} holds the curve {others[0].point.system!r} of another model. "
                "Name this one with --label, or give another --out."
            )
        return points


def read_test_set(source: Path, reference: Path, images: Images, tokenized: bool) -> TestSet:
    rows = list(read_together([source, reference]))
    if not any(text for _, text in rows):
        raise UserError(f"{reference} holds no sentences")
    images.check_count(len(rows), source)
    return TestSet([row[0] for row in rows], [row[1] for row in rows], images.of_lines(0, len(rows)), tokenized)


def evaluate(
    translator: Translator,
    test_set: TestSet,
    source: Path,
    specs: Sequence[str],
    batch_size: int,
    filing: Filing | None,
    segment: bool,
) -> list[dict[str, Any]]:
    """The scores of each policy."""
    chosen: Sequence[Any] = [setting for spec in specs for setting in expand(spec)] or [None]
    policies = [spec or translator.model.card.policy for spec in chosen]
    if segment:
        rows = [score_unsegmented(test_set, translator, spec) for spec in chosen]
    else:
        points = filing.points(translator.model.card, policies, test_set.images is not None) if filing else []
        with lines_of(source):
            logs = test_set.decode(translator, chosen, batch_size)
        if filing:
            rows = [save_point(filing.out, point, log, filing.model) for point, log in zip(points, logs, strict=True)]
        else:
            rows = [score(log) for log in logs]
        rows = [row | {"BLEU_interval": bleu_interval(log)} for row, log in zip(rows, logs, strict=True)]
    return [{"policy": policy} | row for policy, row in zip(policies, rows, strict=True)]
