"""BLEU and chrF as sums of sacrebleu's per-sentence statistics, which is what makes resampling cheap.

sacrebleu has no public name for these statistics, so its private methods are called here and nowhere else.
"""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from mmsimt.evaluation.logs import Instance

ORDER = 4  # a row of BLEU statistics: hypothesis length, reference length, ORDER matches, ORDER totals


class Metric:
    """A sweep repeats every reference and many hypotheses, so the work on both is remembered."""

    def __init__(self, metric: BLEU | CHRF) -> None:
        self._metric = metric
        self._reference = lru_cache(maxsize=3_200)(self._reference_ngrams)  # a WMT test set fits
        self._sentence = lru_cache(maxsize=50_000)(self._sentence_statistics)
        metric.num_refs = 1
        self.signature = str(metric.get_signature())

    def _reference_ngrams(self, reference: str) -> dict:
        return self._metric._extract_reference_info([self._metric._preprocess_segment(reference)])

    def _sentence_statistics(self, hypothesis: str, reference: str) -> list[int]:
        hypothesis = self._metric._preprocess_segment(hypothesis)
        return self._metric._compute_segment_statistics(hypothesis, self._reference(reference))

    def statistics(self, instances: Sequence[Instance]) -> np.ndarray:
        """[sentence, statistic]"""
        return np.array([self._sentence(instance.prediction, instance.reference or "") for instance in instances])

    def score(self, statistics: np.ndarray) -> float:
        return self._metric._compute_score_from_stats(statistics.sum(axis=0).tolist()).score


@cache
def bleu(tokenized: bool) -> Metric:
    return Metric(BLEU(tokenize="none" if tokenized else "13a"))


@cache
def chrf() -> Metric:
    return Metric(CHRF())


def shared_ngrams(hypothesis: str, reference: str) -> int:
    """BLEU's clipped matches of all orders, between texts that are split at spaces."""
    return sum(bleu(True)._sentence(hypothesis, reference)[2 : 2 + ORDER])


def bleu_of_sums(sums: np.ndarray) -> np.ndarray:
    """sacrebleu's corpus BLEU, with its default smoothing, for many corpora at once: [corpus, statistic]."""
    length, reference_length, matches, totals = sums[:, 0], sums[:, 1], sums[:, 2 : 2 + ORDER], sums[:, 2 + ORDER :]
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=1))
    log_precision = np.log(smoothed / np.maximum(totals, 1)).mean(axis=1)
    log_brevity = np.minimum(0, 1 - reference_length / np.maximum(length, 1))
    return np.where(matches.any(axis=1) & totals.all(axis=1), 100 * np.exp(log_precision + log_brevity), 0.0)
