"""Policies that follow a rule, and so work with any model."""

import sys
from typing import Annotated, Self

from pydantic import Field, model_validator
from torch import Tensor

from mmsimt.backends import Prediction
from mmsimt.config.schema import Size
from mmsimt.policies.base import Policy, Step

Probability = Annotated[float, Field(ge=0, le=1)]


class Consecutive(Policy):
    """Reads everything first."""

    beam: Annotated[int, Field(ge=1, le=100)] = 1

    def min_read(self, written: int) -> int:
        return sys.maxsize


class WaitK(Policy):
    """Ma et al. (2019): stays k units behind."""

    k: Size = 3

    def min_read(self, written: int) -> int:
        return self.k + written


class AdaptiveWaitK(Policy):
    """Zheng et al. (2020): writes when the best piece is likely enough; the bar falls as the lag grows."""

    rho_first: Probability = 0.7  # the bar at a lag of k_min
    rho_last: Probability = 0.0  # and at k_max
    k_min: Size = 1
    k_max: Size = 10

    @model_validator(mode="after")
    def _lags_ascend(self) -> Self:
        if self.k_min >= self.k_max:
            raise ValueError("k_min must be less than k_max")
        return self

    def min_read(self, written: int) -> int:
        return self.k_min + written

    def write(self, step: Step) -> Tensor:
        lag = step.read - step.written
        bar = self.rho_first + (self.rho_last - self.rho_first) * (lag - self.k_min) / (self.k_max - self.k_min)
        return (lag >= self.k_max) | (step.prediction.best[:, 0].exp() >= bar)


class WaitIfWorse(Policy):
    """Cho and Esipova (2016): reads on if `delta` more units make the best piece less likely.

    The units that were looked at count as read, so the context that writes is always `delta` behind the delay.
    """

    start: Size = 1  # units in the first context
    delta: Size = 1
    counted: bool = True  # false leaves them out of the delays, as pysimt does

    @property
    def uncounted(self) -> int:
        return 0 if self.counted else self.delta

    def min_read(self, written: int) -> int:
        return self.start + self.delta

    def write(self, step: Step) -> Tensor:
        earlier = step.predict_earlier(self.delta)
        whole_stride = (step.read - self.start) % self.delta == 0
        wait = self.should_wait(earlier, step.prediction) | earlier.wants_to_end
        step.prediction = earlier
        return whole_stride & ~wait

    def should_wait(self, earlier: Prediction, later: Prediction) -> Tensor:
        return later.log_probs.gather(1, earlier.pieces[:, None])[:, 0] < earlier.best[:, 0]


class WaitIfDiff(WaitIfWorse):
    """Cho and Esipova (2016): reads on if `delta` more units change the best piece."""

    def should_wait(self, earlier: Prediction, later: Prediction) -> Tensor:
        return earlier.pieces != later.pieces
