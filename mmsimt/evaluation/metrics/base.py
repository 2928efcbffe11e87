"""What a further metric is."""

import math
from collections.abc import Iterable, Sequence

from mmsimt.config.options import Options, split_spec, validate
from mmsimt.config.parts import METRICS
from mmsimt.evaluation.logs import Instance


class Metric(Options):
    """Its fields are the keys of its spec. A subclass overrides `sentence`, or else `corpus`."""

    def sentence(self, instance: Instance) -> float | None:
        """None where it is not defined."""
        raise NotImplementedError

    def corpus(self, instances: Sequence[Instance]) -> float | None:
        """By default, the mean over the sentences."""
        return mean(map(self.sentence, instances))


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
