"""What a further metric is."""

import math
from collections.abc import Iterable, Sequence

from mmsimt.config.options import Options, split_spec, validate
from mmsimt.config.parts import METRICS
from mmsimt.evaluation.logs import Instance

Part = tuple[float, float]  # what a sentence adds to a score's numerator, and to its denominator


class Metric(Options):
    """Its fields are the keys of its spec. A subclass overrides one of `sentence`, `parts` and `corpus`.

    One that overrides `corpus` cannot be resampled, so it has no interval and cannot be a report's axis.
    """

    def sentence(self, instance: Instance) -> float | None:
        """None where it is not defined."""
        raise NotImplementedError

    def parts(self, instances: Sequence[Instance]) -> list[Part]:
        """By default, those that give the mean over the sentences."""
        return [(0, 0) if value is None else (value, 1) for value in map(self.sentence, instances)]

    def corpus(self, instances: Sequence[Instance]) -> float | None:
        return ratio(self.parts(instances))


Metrics = dict[str, Metric]  # by spec


def parse_metrics(specs: Iterable[str]) -> Metrics:
    metrics = {}
    for spec in specs:
        name, settings = split_spec(spec, "Metric")
        metrics[spec.strip()] = validate(METRICS.find(name), settings, f"Metric {name}")
    return metrics


def mean(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return math.fsum(defined) / len(defined) if defined else None


def ratio(parts: Sequence[Part]) -> float | None:
    weight = math.fsum(below for _, below in parts)
    return math.fsum(above for above, _ in parts) / weight if weight else None


def measure(metric: Metric, instances: Sequence[Instance]) -> tuple[float | None, list[Part] | None]:
    """The score, or None where it is not defined; and its parts, if it has any."""
    parts = metric.parts(instances) if type(metric).corpus is Metric.corpus else None
    value = metric.corpus(instances) if parts is None else ratio(parts)
    return (None, None) if value is None or not math.isfinite(value) else (float(value), parts)
