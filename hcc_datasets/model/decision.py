"""From cut probabilities to the last sentence to keep."""

import math
from collections.abc import Sequence

import numpy as np

DEFAULT_RISK = 0.03
# What a cutter with too few calibration rows for the default may fall back to.
HIGHEST_DEFAULT_RISK = 0.05
DECISIONS = ("risk", "most_likely")


def concluded_by(probabilities: np.ndarray) -> np.ndarray:
    """For each sentence, the probability that nothing needed lies after it."""
    return np.minimum(np.cumsum(probabilities, dtype=np.float64), 1)


def soften(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """Divide the log-odds of `concluded_by` by `temperature`. Their order stays, and so does every cut by risk."""
    probabilities = probabilities.astype(np.float64)
    before = np.cumsum(probabilities) ** (1 / temperature)
    after = np.append(np.cumsum(probabilities[:0:-1])[::-1], 0) ** (1 / temperature)
    return np.diff(before / (before + after), prepend=0).clip(min=0).astype(np.float32)


def later_than(probabilities: np.ndarray, sentence: int | None) -> np.ndarray:
    """The probabilities, given that the conclusion comes after `sentence`. With no weight there, everything stays."""
    if sentence is None:
        return probabilities
    later = np.where(np.arange(len(probabilities)) > sentence, probabilities, 0).astype(np.float64)
    later[-1] += 1e-6
    return (later / later.sum()).astype(np.float32)


def first_safe(probabilities: np.ndarray, threshold: float) -> int:
    """The first sentence by which the conclusion has happened with a probability above `threshold`, or the last."""
    return min(int(np.searchsorted(concluded_by(probabilities), threshold, side="right")), len(probabilities) - 1)


def lowest_risk(curve: Sequence[float]) -> float:
    return 1 / (len(curve) + 1)


def default_risk(curve: Sequence[float]) -> float:
    return DEFAULT_RISK if lowest_risk(curve) <= DEFAULT_RISK else HIGHEST_DEFAULT_RISK


def threshold_for(risk: float, curve: Sequence[float] | np.ndarray) -> float:
    """Conformal risk control: the lowest threshold at which (premature rows + 1) / (rows + 1) is at most `risk`.

    `curve` holds, highest first, the threshold below which each calibration row is cut prematurely. A risk that so
    few rows cannot vouch for gives 1, at which nothing is cut.
    """
    rank = math.floor(risk * (len(curve) + 1) + 1e-9)
    return float(curve[min(rank, len(curve)) - 1]) if rank and len(curve) else 1.0
