"""95% intervals."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 2000


class Estimate(NamedTuple):
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def format(self, spec: str = ".1%") -> str:
        if math.isnan(self.value):
            return "n/a"
        return f"{self.value:{spec}}" + ("" if math.isnan(self.low) else f" ({self.low:{spec}} to {self.high:{spec}})")


def share(count: int, total: int) -> Estimate:
    """With Wilson's interval."""
    if not total:
        return Estimate()
    return Estimate(count / total, *map(float, stats.binomtest(int(count), total).proportion_ci(method="wilson")))


def bootstrap(statistic: Callable[..., float], *columns: np.ndarray, seed: int = 0) -> Estimate:
    """A percentile interval. The columns hold one value for each unit, and are resampled together."""
    if len(columns[0]) < 2:
        return Estimate(float(statistic(*columns))) if len(columns[0]) else Estimate()
    rng, count = np.random.default_rng(seed), len(columns[0])
    with np.errstate(invalid="ignore", divide="ignore"):
        picks = (rng.integers(count, size=count) for _ in range(RESAMPLES))
        drawn = np.array([statistic(*(column[pick] for column in columns)) for pick in picks])
        value, drawn = float(statistic(*columns)), drawn[np.isfinite(drawn)]
    return Estimate(value, *map(float, np.quantile(drawn, [0.025, 0.975]))) if len(drawn) else Estimate(value)


def mean(values: np.ndarray | Sequence[float]) -> Estimate:
    """Of the values that are not NaN, with Student's interval."""
    values = np.asarray(values, dtype=float)
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return Estimate(*map(float, values))
    centre, reach = float(values.mean()), float(stats.sem(values) * stats.t.ppf(0.975, len(values) - 1))
    return Estimate(centre, centre - reach, centre + reach)


def ratio(parts: np.ndarray | list[int], wholes: np.ndarray | list[int]) -> Estimate:
    """The sum of `parts` over the sum of `wholes`."""
    return bootstrap(lambda part, whole: part.sum() / whole.sum(), np.asarray(parts), np.asarray(wholes))
