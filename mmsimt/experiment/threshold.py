"""Chooses the `gsimt` threshold that gives a wanted lag on the validation text."""

import logging
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mmsimt.config.schema import SystemConfig
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.scores import bleu_and_lag
from mmsimt.evaluation.testset import TestSet
from mmsimt.models.model import Model
from mmsimt_common.progress import activity

log = logging.getLogger(__name__)

FIRST_LOGITS = (0.0, 2.0)
MOST_SETTINGS = 6
CLOSE_ENOUGH = 0.35  # in lag, for the nearest setting
EXTREME = 9.0  # as a logit


class CurvePoint(NamedTuple):
    threshold: float
    lag: float
    bleu: float


Curves = dict[str, list[CurvePoint]]  # by pair


def set_thresholds(model: Model, system: SystemConfig, validation: dict[str, TestSet]) -> Curves:
    """Sets the default policy of each pair that has a wanted lag. Pictures are left out where they are optional."""
    pairs, curves = [], {}
    for direction in model.card.pairs:
        pair = direction.pair
        if lag := system.lag_of(pair):
            sentences = validation[pair] if model.card.model.needs_image else replace(validation[pair], images=None)
            threshold, curves[pair] = choose_threshold(Translator(model.for_pair(pair)), sentences, lag)
            direction = direction.model_copy(update={"policy": f"gsimt:threshold={threshold}"})
            lags = [point.lag for point in curves[pair]]
            missed = (
                ""
                if min(lags) <= lag <= max(lags)
                else f", which gives {min(lags, key=lambda own: abs(own - lag)):.2f}"
            )
            log.info("%s: for a lag of %g, the default policy is %s%s", pair, lag, direction.policy, missed)
        pairs.append(direction)
    model.card = model.card.model_copy(update={"pairs": tuple(pairs)})
    return curves


def choose_threshold(translator: Translator, validation: TestSet, lag: float) -> tuple[float, list[CurvePoint]]:
    """Also gives the points that it measured, by rising threshold. A lag out of reach gives the nearest one."""
    measured: dict[float, CurvePoint] = {}  # by logit
    logits = list(FIRST_LOGITS)
    while logits:
        thresholds = [_threshold(logit) for logit in logits]
        with activity(f"Measuring the lag at the threshold {' and '.join(map(str, thresholds))}"):
            logs = validation.decode(translator, [f"gsimt:threshold={each}" for each in thresholds])
        for logit, threshold, log in zip(logits, thresholds, logs, strict=True):
            bleu, own = bleu_and_lag(log)
            measured[logit] = CurvePoint(threshold, own if math.isfinite(own) else 0.0, bleu)
        known = sorted(measured)
        lags = np.maximum.accumulate([measured[logit].lag for logit in known])
        logits = _next_logits(known, lags, lag) if len(measured) < MOST_SETTINGS else []
    return _threshold(float(np.interp(lag, lags, known))), [measured[logit] for logit in known]


def _next_logits(known: list[float], lags: np.ndarray, lag: float) -> list[float]:
    if lag < lags[0]:
        return [max(known[0] - 2.5, -EXTREME)] if known[0] > -EXTREME else []
    if lag > lags[-1]:
        return [min(known[-1] + 2.5, EXTREME)] if known[-1] < EXTREME else []
    if np.abs(lags - lag).min() <= CLOSE_ENOUGH:
        return []
    # The curve bends, so a straight line alone would creep up on the lag from one side.
    above = int(np.searchsorted(lags, lag))
    return [(float(np.interp(lag, lags, known)) + (known[above - 1] + known[above]) / 2) / 2]


def _threshold(logit: float) -> float:
    return round(1 / (1 + math.exp(-logit)), 4)
