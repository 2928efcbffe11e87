"""Further metrics that compare a translation's characters or words with its reference's."""

from collections.abc import Sequence
from typing import Any

from sacrebleu.metrics import CHRF, TER

from mmsimt.evaluation.logs import Instance
from mmsimt.evaluation.metrics.base import Metric, Part


class ChrfPlusPlus(Metric):
    """chrF with word unigrams and bigrams (Popović 2017)."""

    def corpus(self, instances: Sequence[Instance]) -> float | None:
        references = [instance.reference or "" for instance in instances]
        if not any(references):
            return None
        return CHRF(word_order=2).corpus_score([instance.prediction for instance in instances], [references]).score


class Ter(Metric):
    """The translation edit rate (Snover et al. 2006). Lower is better."""

    case_sensitive: bool = False
    asian_support: bool = False  # also normalises the text, without which sacrebleu ignores it

    def parts(self, instances: Sequence[Instance]) -> list[Part]:
        asian = self.asian_support
        ter = TER(normalized=asian, asian_support=asian, case_sensitive=self.case_sensitive)
        scores: list[Any] = [ter.sentence_score(each.prediction, [each.reference or ""]) for each in instances]
        return [(100 * score.num_edits, score.ref_length) for score in scores]
