"""One sentence's lag, by each of the field's measures. `delays` is never empty and never decreases."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby

from mmsimt.evaluation.logs import Instance

METRICS = ("AL", "AL_hyp", "LAAL", "DAL", "AP", "ATD", "YAAL", "CW")
COMPUTATION_AWARE = ("AL_CA", "AL_hyp_CA", "LAAL_CA", "DAL_CA", "AP_CA", "ATD_CA", "YAAL_CA")
SPEECH_TOKEN_MS = 300  # ATD cuts speech into tokens of this length


def sentence_lags(instance: Instance) -> dict[str, float | None]:
    """Every measure of a sentence with a hypothesis. None where one is not defined."""
    delays, speech = instance.delays, instance.unit == "ms"
    lags = _lagging(delays, instance)
    lags["ATD"] = average_token_delay(delays, delays, speech)
    lags["CW"] = consecutive_wait(delays)
    if has_clock(instance):
        lags |= {f"{name}_CA": lag for name, lag in _lagging(instance.elapsed, instance).items()}
        lags["ATD_CA"] = average_token_delay(delays, instance.elapsed, speech)
    return lags


def has_clock(instance: Instance) -> bool:
    """Computing time can be added to a lag only where the source, too, is measured in time."""
    return instance.unit == "ms" and any(instance.elapsed)


def source_end(instance: Instance) -> float:
    """SimulEval 1.0 reads an end mark after a text's last word."""
    return instance.source_length + bool(instance.end_mark and instance.unit != "ms")


def _lagging(times: Sequence[float], instance: Instance) -> dict[str, float | None]:
    source, hypothesis, reference = source_end(instance), len(times), _reference_length(instance)
    lags: dict[str, float | None] = {
        "AL_hyp": average_lagging(times, source, hypothesis),
        "DAL": differentiable_average_lagging(times, source, hypothesis),
    }
    if reference is None:
        return lags | dict.fromkeys(("AL", "LAAL", "AP", "YAAL"))
    longer = max(hypothesis, reference)
    early = words_before_the_end(times, source)
    lags |= {
        "AL": average_lagging(times, source, reference),
        "LAAL": average_lagging(times, source, longer),
        "AP": sum(times) / (source * reference),
        "YAAL": _mean_lag(times[:early], source / longer) if early else None,
    }
    return lags | _first_simuleval(times, instance, reference) if instance.end_mark else lags


def _first_simuleval(times: Sequence[float], instance: Instance, reference: int) -> dict[str, float | None]:
    """SimulEval 1.0 paces a text by the hypothesis, and speech by the reference up to its end mark."""
    source, target = source_end(instance), reference + 1 if instance.unit == "ms" else len(times)
    counted = times[: words_before_the_end(times, source) + 1]
    lags = [time - min(place, target - 1) * source / target for place, time in enumerate(counted)]
    return {
        "AL": sum(lags) / len(lags),
        "AP": sum(times) / (source * len(times)),
        "DAL": differentiable_average_lagging(times, source, target),
    }


def _reference_length(instance: Instance) -> int | None:
    """As in SimulEval, the hypothesis stands in for a missing reference, and only U+0020 parts words."""
    if instance.reference_length is not None:
        return max(instance.reference_length, 1)
    if instance.reference is None:
        return len(instance.delays)
    return None if instance.subword_delays else len(instance.reference.split(" "))


def _mean_lag(times: Sequence[float], pace: float) -> float:
    """How far behind an ideal translator, who writes word t (from 0) at t * pace."""
    return sum(times) / len(times) - pace * (len(times) - 1) / 2


def words_before_the_end(times: Sequence[float], source_length: float) -> int:
    return bisect_left(times, source_length)


def average_lagging(times: Sequence[float], source_length: float, target_length: int) -> float:
    """Ma et al. (2019): counts up to the first word that was written with the whole source read."""
    return _mean_lag(times[: words_before_the_end(times, source_length) + 1], source_length / target_length)


def differentiable_average_lagging(times: Sequence[float], source_length: float, target_length: int) -> float:
    """Arivazhagan et al. (2019): writing takes time, so a lag once incurred is never made up."""
    pace = source_length / target_length
    total, worst = 0.0, -math.inf
    for position, time in enumerate(times):
        worst = max(worst, time - position * pace)
        total += worst
    return total / len(times)


def consecutive_wait(delays: Sequence[float]) -> float | None:
    """Gu et al. (2017): the mean length of a run of reads."""
    runs = len(set(delays) - {0})
    return delays[-1] / runs if runs else None


def average_token_delay(delays: Sequence[float], elapsed: Sequence[float], speech: bool) -> float:
    """Kano et al. (2023): from the end of a source token to the end of the target token that answers it.

    A target word takes one step to write after text, and no time after speech. `elapsed - delays` is the computing
    time spent so far.
    """
    token_length, write_time = (SPEECH_TOKEN_MS, 0) if speech else (1, 1)
    source_ends = [0.0]
    written = 0
    clock = computed = total = 0.0
    for delay, chunk in groupby(delays):
        surplus = max(0, written - (len(source_ends) - 1))  # output that earlier chunks had no source token for
        while source_ends[-1] < delay:
            source_ends.append(min(source_ends[-1] + token_length, delay))
        for _ in chunk:
            computing = elapsed[written] - delay - computed
            computed += computing
            written += 1
            clock = max(clock, delay) + write_time + computing
            total += clock - source_ends[min(written - surplus, len(source_ends) - 1)]
    return total / written
