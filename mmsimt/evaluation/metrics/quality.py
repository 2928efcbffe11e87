"""BLEU and chrF as sums of sacrebleu's per-sentence statistics, which is what makes resampling cheap.

sacrebleu has no public name for these statistics, so its private methods are called here and nowhere else.
"""

import itertools
import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from mmsimt.data.words import HAN, KANA, SOUTH_EAST_ASIAN
from mmsimt.evaluation.logs import Instance
from mmsimt_common.errors import UserError, unknown

REFERENCES_LOOKED_AT = 500
UNSPACED_SHARE = 0.25  # of their characters
ORDER = 4  # a row of BLEU statistics: hypothesis length, reference length, ORDER matches, ORDER totals


class SentenceSums:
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
def bleu(tokenizer: str) -> SentenceSums:
    if tokenizer not in BLEU.TOKENIZERS:
        raise unknown("BLEU tokenizer", tokenizer, BLEU.TOKENIZERS)
    try:
        return SentenceSums(BLEU(tokenize=tokenizer))
    except (RuntimeError, ImportError):
        extra = tokenizer.partition("-")[0]
        raise UserError(f"BLEU's tokenizer {tokenizer} is not installed: pip install 'sacrebleu[{extra}]'") from None


def bleu_for(instances: Sequence[Instance]) -> SentenceSums:
    first = instances[0]
    return bleu(
        first.bleu_tokenizer or default_tokenizer((each.reference or "" for each in instances), first.tokenized)
    )


def default_tokenizer(references: Iterable[str], tokenized: bool) -> str:
    """sacrebleu's own choice for the language that the references' script shows. For Thai it has none but `char`."""
    text = "".join(itertools.islice(references, REFERENCES_LOOKED_AT))
    kana, han, others = (len(re.findall(f"[{script}]", text)) for script in (KANA, HAN, SOUTH_EAST_ASIAN))
    if tokenized or kana + han + others <= UNSPACED_SHARE * len(text):
        return "none" if tokenized else "13a"
    return "char" if others > kana + han else "ja-mecab" if 10 * kana > han else "zh"


@cache
def chrf() -> SentenceSums:
    return SentenceSums(CHRF())


def shared_ngrams(hypothesis: str, reference: str) -> int:
    """BLEU's clipped matches of all orders, between texts that are split at spaces."""
    return sum(bleu("none")._sentence(hypothesis, reference)[2 : 2 + ORDER])


def bleu_of_sums(sums: np.ndarray) -> np.ndarray:
    """sacrebleu's corpus BLEU, with its default smoothing, for many corpora at once: [corpus, statistic]."""
    length, reference_length, matches, totals = sums[:, 0], sums[:, 1], sums[:, 2 : 2 + ORDER], sums[:, 2 + ORDER :]
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=1))
    log_precision = np.log(smoothed / np.maximum(totals, 1)).mean(axis=1)
    log_brevity = np.minimum(0, 1 - reference_length / np.maximum(length, 1))
    return np.where(matches.any(axis=1) & totals.all(axis=1), 100 * np.exp(log_precision + log_brevity), 0.0)
