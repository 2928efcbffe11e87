"""A corpus's quality and latency."""

import math
from collections.abc import Sequence
from typing import Any

from mmsimt.evaluation.logs import Instance
from mmsimt.evaluation.metrics import Metrics, latency, quality
from mmsimt.evaluation.metrics.base import Part, mean, measure
from mmsimt_common.errors import UserError


def score(instances: Sequence[Instance], metrics: Metrics | None = None) -> dict[str, Any]:
    """Every metric, or None where it is not defined. Empty hypotheses count in quality, but not in latency."""
    return score_with_parts(instances, metrics)[0]


def score_with_parts(
    instances: Sequence[Instance], metrics: Metrics | None
) -> tuple[dict[str, Any], dict[str, list[Part]]]:
    """Also gives each sentence's part in those further metrics that can be resampled."""
    if not instances:
        raise UserError("There are no sentences to score")
    written = [instance for instance in instances if instance.delays]
    lags = [latency.sentence_lags(instance) for instance in written]
    timed = bool(written) and all(map(latency.has_clock, written))
    lag_names = latency.METRICS + latency.COMPUTATION_AWARE if timed else latency.METRICS

    scores: dict[str, Any] = {"BLEU": None, "chrF": None}
    scores |= {name: mean(sentence[name] for sentence in lags) for name in lag_names}
    scores |= {"length_ratio": None, "empty": len(instances) - len(written), "sentences": len(instances)}
    scores |= {"unit": instances[0].unit, "signature": None}
    if has_references(instances):
        bleu, chrf = quality.bleu_for(instances), quality.chrf()
        statistics = bleu.statistics(instances)
        length, reference_length = statistics[:, :2].sum(axis=0).tolist()
        scores["BLEU"] = bleu.score(statistics)
        scores["chrF"] = chrf.score(chrf.statistics(instances))
        scores["length_ratio"] = length / reference_length if reference_length else None
        scores["signature"] = bleu.signature
    parts = {}
    for spec, metric in (metrics or {}).items():
        if spec in scores:
            raise UserError(f"The metric {spec} has the name of a built-in score")
        scores[spec], own = measure(metric, instances)
        if own:
            parts[spec] = [(float(above), float(below)) for above, below in own]
    return scores, parts


def bleu_and_lag(instances: Sequence[Instance]) -> tuple[float, float]:
    """BLEU and AL_hyp alone, for validation. The lag is NaN if every hypothesis is empty."""
    bleu = quality.bleu_for(instances)
    lag = mean(map(hypothesis_lag, instances))
    return bleu.score(bleu.statistics(instances)), math.nan if lag is None else lag


def hypothesis_lag(instance: Instance) -> float | None:
    """One sentence's AL_hyp."""
    if not instance.delays:
        return None
    return latency.average_lagging(instance.delays, latency.source_end(instance), len(instance.delays))


def has_references(instances: Sequence[Instance]) -> bool:
    return any(instance.reference for instance in instances)
