"""A score, or a difference of two, with its uncertainty, and how tables print it."""

import math
from dataclasses import dataclass

import numpy as np

from mmsimt.evaluation import statistics


def number(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.2f}"


@dataclass(frozen=True)
class Estimate:
    """The mean over seeds. The interval covers the choice of test sentences, and the spread that of the seed."""

    value: float
    low: float
    high: float
    spread: float  # the standard deviation over seeds; NaN for one
    seeds: int

    @classmethod
    def of(cls, samples: np.ndarray) -> "Estimate":
        """From [seed, sample]."""
        mean = samples.mean(axis=0)
        spread = float(samples[:, 0].std(ddof=1)) if len(samples) > 1 else math.nan
        return cls(float(mean[0]), *statistics.interval(mean), spread, len(samples))

    @property
    def text(self) -> str:
        return number(self.value) + (f" ± {self.spread:.2f}" if self.seeds > 1 else "")

    @property
    def interval(self) -> str:
        return f"[{self.low:.1f}, {self.high:.1f}]"

    def record(self, name: str) -> dict[str, float]:
        fields = {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}
        return fields | {f"{name}_spread": self.spread, "seeds": self.seeds}


@dataclass(frozen=True)
class Gain:
    """One system's score minus another's, on the same resampled sentences."""

    value: float
    low: float
    high: float
    p: float

    @classmethod
    def of(cls, samples: np.ndarray, baseline: np.ndarray) -> "Gain":
        """From two [seed, sample]."""
        difference = samples.mean(axis=0) - baseline.mean(axis=0)
        return cls(float(difference[0]), *statistics.interval(difference), statistics.p_value(difference))

    @property
    def cell(self) -> tuple[str, ...]:
        return f"{self.value:+.2f}", f"[{self.low:+.2f}, {self.high:+.2f}]", f"p = {self.p:.3f}"

    def record(self) -> dict[str, float]:
        return {"gain": self.value, "gain_low": self.low, "gain_high": self.high, "p": self.p}
