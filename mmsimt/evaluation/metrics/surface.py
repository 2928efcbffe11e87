"""Further metrics that compare a translation's characters or words with its reference's."""

from collections.abc import Sequence

from sacrebleu.metrics import CHRF, TER

from mmsimt.evaluation.logs import Instance
from mmsimt.evaluation.metrics.base import Metric


class ChrfPlusPlus(Metric):
    """chrF with word unigrams and bigrams (Popović 2017)."""

    def corpus(self, instances: Sequence[Instance]) -> float | None:
        return _score(CHRF(word_order=2), instances)


class Ter(Metric):
    """The translation edit rate (Snover et al. 2006). Lower is better."""

    case_sensitive: bool = False
    asian_support: bool = False  # also normalises the text, without which sacrebleu ignores it

    def corpus(self, instances: Sequence[Instance]) -> float | None:
        asian = self.asian_support
        return _score(TER(normalized=asian, asian_support=asian, case_sensitive=self.case_sensitive), instances)


def _score(metric: CHRF | TER, instances: Sequence[Instance]) -> float | None:
    references = [instance.reference or "" for instance in instances]
    if not any(references):
        return None
    return metric.corpus_score([instance.prediction for instance in instances], [references]).score
