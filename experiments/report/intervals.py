"""95% intervals over seeds, by Student's t."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

Values = Sequence[float] | np.ndarray


class Sample(NamedTuple):
    mean: float
    sd: float
    size: int

    @classmethod
    def of(cls, values: Values) -> "Sample":
        sd = float(np.std(values, ddof=1)) if len(values) > 1 else math.nan
        return cls(float(np.mean(values)), sd, len(values))


class Interval(NamedTuple):
    """An estimate, and half the width of its interval. One seed gives no width."""

    centre: float
    half: float | None
    sides: tuple[float, float] | None = None  # For a difference, the two means.

    @property
    def ends(self) -> tuple[float, float]:
        assert self.half is not None
        return self.centre - self.half, self.centre + self.half


def _around(centre: float, samples: Sequence[Sample]) -> Interval:
    """Returns Welch's interval, which for one sample is Student's."""
    if any(sample.size < 2 for sample in samples):
        return Interval(centre, None)
    shares = [(sample.sd**2 / sample.size, sample.size - 1) for sample in samples]
    if not (variance := sum(share for share, _ in shares)):
        return Interval(centre, 0.0)
    freedom = variance**2 / sum(share**2 / degrees for share, degrees in shares)
    return Interval(centre, float(stats.t.ppf(0.975, freedom)) * math.sqrt(variance))


def mean(values: Values | Sample) -> Interval:
    """Returns the interval of a mean."""
    sample = values if isinstance(values, Sample) else Sample.of(values)
    return _around(sample.mean, [sample])


def pairwise(a: Values | float, b: Values | float) -> Interval:
    """Returns the interval of a − b for runs in pairs. Either side may be one fixed number."""
    return mean(np.subtract(a, b))._replace(sides=(float(np.mean(a)), float(np.mean(b))))


def paired(a: Mapping[Any, float], b: Mapping[Any, float]) -> Interval | None:
    """Returns the interval of a − b over the seeds that both have, if there are any."""
    seeds = [seed for seed in a if seed in b]
    return pairwise([a[seed] for seed in seeds], [b[seed] for seed in seeds]) if seeds else None


def difference(a: Values, b: Values | Sample) -> Interval:
    """Returns the interval of the difference between the means of independent runs."""
    first, second = Sample.of(a), b if isinstance(b, Sample) else Sample.of(b)
    interval = _around(first.mean - second.mean, [first, second])
    return interval._replace(sides=(first.mean, second.mean))


def log_sd_ratio(a: Values, b: Values) -> Interval:
    """Returns the interval of log(sd of a / sd of b) for two samples of one size, by Fisher's F."""
    first, second = Sample.of(a), Sample.of(b)
    if not (first.sd > 0 and second.sd > 0):
        return Interval(0.0, math.inf)
    quantile = stats.f.ppf(0.975, first.size - 1, second.size - 1)
    sides = math.log(first.sd), math.log(second.sd)
    return Interval(sides[0] - sides[1], math.log(quantile) / 2, sides)
