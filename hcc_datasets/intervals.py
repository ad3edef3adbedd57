"""Estimates with 95% confidence intervals."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 2000
_AT_ONCE = 50


class Estimate(NamedTuple):
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def unless_degenerate(self) -> "Estimate":
        """Drop an interval of no width. A bootstrap gives one when all values agree, however few they are."""
        return Estimate(self.value) if math.isclose(self.low, self.high) else self

    def format(self, spec: str = ".1%") -> str:
        if math.isnan(self.value):
            return "n/a"
        return f"{self.value:{spec}}" + ("" if math.isnan(self.low) else f" ({self.low:{spec}} to {self.high:{spec}})")


def share(count: int, total: int) -> Estimate:
    """Return `count / total` with Wilson's score interval."""
    if not total:
        return Estimate()
    return Estimate(count / total, *map(float, stats.binomtest(int(count), total).proportion_ci(method="wilson")))


def bootstrap(statistic: Callable[..., float], *columns: np.ndarray, seed: int = 0) -> Estimate:
    """Return `statistic(*columns)` with a percentile bootstrap interval.

    Each column holds one value for each unit, such as a trace, and the columns are resampled together.
    """
    if len(columns[0]) < 2:
        with np.errstate(invalid="ignore", divide="ignore"):
            return Estimate(float(statistic(*columns))) if len(columns[0]) else Estimate()
    # A resample can give a ratio a denominator of zero. Such resamples are left out of the interval.
    with np.errstate(invalid="ignore", divide="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", stats.DegenerateDataWarning)
        drawn = stats.bootstrap(
            columns, statistic, n_resamples=RESAMPLES, batch=_AT_ONCE, paired=True, method="percentile", rng=seed
        ).bootstrap_distribution
        value, drawn = float(statistic(*columns)), drawn[np.isfinite(drawn)]
    return Estimate(value, *map(float, np.quantile(drawn, [0.025, 0.975]))) if len(drawn) else Estimate(value)


def mean(values: np.ndarray | Sequence[float], *, lowest: float = -math.inf, highest: float = math.inf) -> Estimate:
    """Return the mean of the values that are not NaN, with Student's interval kept within their range."""
    values = np.asarray(values, dtype=float)
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return Estimate(*map(float, values))
    centre, reach = float(values.mean()), float(stats.sem(values) * stats.t.ppf(0.975, len(values) - 1))
    return Estimate(centre, max(lowest, centre - reach), min(highest, centre + reach))


def ratio(parts: np.ndarray | list[int], wholes: np.ndarray | list[int]) -> Estimate:
    """Return the sum of `parts` divided by the sum of `wholes`, with a bootstrap interval."""
    return bootstrap(lambda part, whole: part.sum() / whole.sum(), np.asarray(parts), np.asarray(wholes))


def rate(values: np.ndarray) -> Estimate:
    """Return the mean with its interval.

    If every value is 0 or 1, use Wilson's interval, because a bootstrap of all zeros would have no width.
    """
    return share(int(values.sum()), len(values)) if np.isin(values, (0, 1)).all() else bootstrap(np.mean, values)
