"""BLEU, chrF and the lags are always scored. A further metric is a `Metric`, named by a spec as a policy is."""

from mmsimt.evaluation.logs import Instance
from mmsimt.evaluation.metrics.base import Metric, Metrics, parse_metrics

__all__ = ["Instance", "Metric", "Metrics", "parse_metrics"]
