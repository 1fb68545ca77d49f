"""Whether two samples differ by more than chance could explain, however often somebody looks as they grow."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

LEVEL = 0.05
FEWEST = 30
"""The smallest sample that is judged. Below that, the mean of a sample is too far from being normally distributed."""
_Z = NormalDist().inv_cdf(1 - LEVEL / 2)
_MIXTURE_SCALE = 10
"""With this scale, the test is most sensitive at a few hundred values on each side."""


def _variance(values: Sequence[float]) -> float:
    mean = fmean(values)
    return math.fsum((each - mean) ** 2 for each in values) / max(len(values) - 1, 1)


def rate_interval(values: Sequence[float]) -> tuple[float, float]:
    """Wilson's score interval for the share of ones among zeros and ones."""
    count, rate = len(values), fmean(values)
    middle, spread = rate + _Z**2 / (2 * count), _Z * math.sqrt(rate * (1 - rate) / count + (_Z / (2 * count)) ** 2)
    low, high = ((middle + each) / (1 + _Z**2 / count) for each in (-spread, spread))
    return (low if rate else 0), (high if rate < 1 else 1)


def mean_interval(values: Sequence[float]) -> tuple[float, float]:
    mean, spread = fmean(values), _Z * math.sqrt(_variance(values) / len(values))
    return mean - spread, mean + spread


def differ(one: Sequence[float], other: Sequence[float], comparisons: int) -> bool:
    """Whether their means differ. `comparisons` is how many such tests share the chance of one false alarm.

    The threshold is Robbins's normal mixture boundary. It holds at every sample size at once, so people may look
    as often as they like. The variance is the larger of two estimates, as either alone misjudges a rare event.
    """
    if min(len(one), len(other)) < FEWEST:
        return False
    size = 1 / (1 / len(one) + 1 / len(other))
    pooled, separate = _variance([*one, *other]) / size, _variance(one) / len(one) + _variance(other) / len(other)
    growth = 1 + size / _MIXTURE_SCALE
    threshold = growth / (growth - 1) * math.log(growth * (comparisons / LEVEL) ** 2)
    return (fmean(one) - fmean(other)) ** 2 > threshold * max(pooled, separate, 1e-12)
