"""The ratio of two contenders' times over paired rounds, with its interval."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

# Rounds end as soon as an interval is tight, which favours one that is too narrow by chance.
# Computed at this level, it still holds the true ratio in over 95% of comparisons.
_LEVEL = 0.99


class Ratio(NamedTuple):
    value: float
    interval: tuple[float, float] | None  # one round gives none

    def is_within(self, share: float) -> bool:
        return self.interval is not None and self.interval[1] <= self.value * (1 + share)

    def __str__(self) -> str:
        bounds = "{:.2f} to {:.2f}".format(*self.interval) if self.interval else "no interval"
        return f"{self.value:.2f}x ({bounds})"


def ratio_of(seconds: Sequence[float], baseline: Sequence[float]) -> Ratio:
    """Of the total times, so rounds may differ in size.

    The interval is Student's, on the ratio's logarithm by the delta method.
    """
    from scipy.stats import t

    mean, baseline_mean, rounds = fmean(seconds), fmean(baseline), len(seconds)
    value = mean / baseline_mean
    if rounds < 2:
        return Ratio(value, None)
    residuals = [a / mean - b / baseline_mean for a, b in zip(seconds, baseline, strict=True)]
    factor = math.exp(t.ppf((1 + _LEVEL) / 2, rounds - 1) * stdev(residuals) / math.sqrt(rounds))
    return Ratio(value, (value / factor, value * factor))
