"""The bootstrap over sentences: intervals, BLEU at a given lag, and the paired test.

A quantity is held as its *samples*: its value on the test set itself, then on each of RESAMPLES resampled ones. Test
sets of one size are always resampled alike, so the difference of two systems' samples is a paired comparison.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mmsimt.evaluation.logs import Instance
from mmsimt.evaluation.metrics import quality
from mmsimt.evaluation.scores import has_references, hypothesis_lag
from mmsimt_common.errors import UserError

RESAMPLES = 1000
SEED = 0
COLUMNS = 2 + 2 * quality.ORDER + 2  # of `sentence_statistics`


def sentence_statistics(instances: Sequence[Instance]) -> np.ndarray:
    """For each sentence, BLEU's statistics, then its AL_hyp and whether it has one."""
    if not has_references(instances):
        raise UserError("BLEU needs references, and these sentences have none")
    lags = [(lag or 0.0, lag is not None) for lag in map(hypothesis_lag, instances)]
    return np.hstack([quality.bleu_for(instances).statistics(instances), lags])


@lru_cache(maxsize=4)
def draws(sentences: int) -> np.ndarray:
    """[sample, sentence]: how often each sentence is drawn."""
    random = np.random.default_rng(SEED)
    counts = np.ones((1 + RESAMPLES, sentences), dtype=np.uint8)
    for row in counts[1:]:
        row[:] = np.bincount(random.integers(sentences, size=sentences), minlength=sentences)
    return counts


def resample(statistics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The samples of BLEU and of AL_hyp, drawn together."""
    return quality.bleu_of_sums(_sums(statistics[:, :-2])), resample_ratio(statistics[:, -2:])


def resample_ratio(parts: np.ndarray) -> np.ndarray:
    """The samples of a sum of numerators over a sum of denominators, from [sentence, 2]."""
    above, below = _sums(parts).T
    return above / np.where(below, below, 1)


def _sums(statistics: np.ndarray) -> np.ndarray:
    """In blocks, since the product makes a float copy of the counts."""
    return np.concatenate([block @ statistics for block in np.array_split(draws(len(statistics)), 16)])


def sentence_bleu(statistics: np.ndarray) -> np.ndarray:
    """Of each sentence alone, with one added to the counts of its longer n-grams."""
    added = [0, 0, *[0, *[1] * (quality.ORDER - 1)] * 2]
    return quality.bleu_of_sums(statistics[:, :-2] + added)


def interval(samples: np.ndarray) -> tuple[float, float]:
    """The 95% percentile interval."""
    low, high = np.percentile(samples[1:], [2.5, 97.5])
    return float(low), float(high)


def bleu_interval(instances: Sequence[Instance]) -> tuple[float, float]:
    return interval(resample(sentence_statistics(instances))[0])


def p_value(difference: np.ndarray) -> float:
    """Two-sided: how often resampling moves a difference by as much as its own size."""
    observed, resampled = difference[0], difference[1:]
    return float((1 + np.sum(np.abs(resampled - observed) >= abs(observed))) / (1 + len(resampled)))


def bleu_at_lag(bleu: np.ndarray, lags: np.ndarray, lag: float) -> np.ndarray | None:
    """Samples of BLEU, linear between the points on either side of `lag`. The curve is [point, sample].

    None if the curve does not reach `lag`. A resampled curve that falls just short keeps its last point's BLEU.
    """
    if not lags[:, 0].min() <= lag <= lags[:, 0].max():
        return None
    order = np.argsort(lags, axis=0, kind="stable")
    bleu, lags = np.take_along_axis(bleu, order, axis=0), np.take_along_axis(lags, order, axis=0)
    return np.array([np.interp(lag, xs, ys) for xs, ys in zip(lags.T, bleu.T, strict=True)])
