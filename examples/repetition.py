"""A metric: how much of a translation repeats itself."""

from pydantic import PositiveInt

from mmsimt.evaluation.metrics import Instance, Metric


class Repetition(Metric):
    """The percentage of its n-grams that have occurred in it before."""

    order: PositiveInt = 1

    def sentence(self, instance: Instance) -> float | None:
        words = instance.prediction.split()
        grams = [tuple(words[start : start + self.order]) for start in range(len(words) - self.order + 1)]
        return 100 * (1 - len(set(grams)) / len(grams)) if grams else None
