"""How often a translation guesses, and how often it invents (Chen et al. 2021), by a word aligner."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import model_validator

from mmsimt.evaluation.alignment import UNALIGNED, align_logs, anticipated
from mmsimt.evaluation.logs import Instance
from mmsimt.evaluation.metrics.base import Metric, Part
from mmsimt_common.errors import UserError
from mmsimt_common.lines import read_lines


class _AlignedRate(Metric):
    # Further parallel text for the aligner, which a small test set needs.
    source: Path | None = None
    target: Path | None = None

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.source is None) != (self.target is None):
            raise ValueError("give both source and target")
        return self

    def count(self, instance: Instance, links: list[int]) -> int:
        raise NotImplementedError

    def parts(self, instances: Sequence[Instance]) -> list[Part]:
        sides = [list(read_lines(path)) if path else [] for path in (self.source, self.target)]
        if len(sides[0]) != len(sides[1]):
            raise UserError(f"{self.source} has {len(sides[0]):,} lines, but {self.target} has {len(sides[1]):,}")
        (aligned,) = align_logs([instances], zip(*sides, strict=True))
        pairs = zip(instances, aligned, strict=True)
        return [(100 * self.count(instance, links), len(links)) if links else (0, 0) for instance, links in pairs]


class Anticipation(_AlignedRate):
    """The percentage of words that were written before their source word was read."""

    def count(self, instance: Instance, links: list[int]) -> int:
        return sum(anticipated(instance, links))


class Hallucination(_AlignedRate):
    """The percentage of words that have no source word."""

    def count(self, instance: Instance, links: list[int]) -> int:
        return links.count(UNALIGNED)
