"""From cut probabilities to the last sentence to keep."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

DEFAULT_RISK = 0.03
# What a cutter with too few calibration rows for the default may fall back to.
HIGHEST_DEFAULT_RISK = 0.05
DECISIONS = ("risk", "most_likely")
RULE = "worth_the_risk"
_EVEN_ODDS = 0.5
# A trace that is more likely than this to be open-ended is never cut, whatever the calibration says.
_OPEN_ENDED = 0.3


def concluded_by(probabilities: np.ndarray) -> np.ndarray:
    """For each sentence, the probability that nothing needed lies after it."""
    return np.minimum(np.cumsum(probabilities, dtype=np.float64), 1)


def soften(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """Divide the log-odds of `concluded_by` by `temperature`. Their order stays."""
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


def worth_the_risk(probabilities: np.ndarray, threshold: float) -> int:
    """The cut that removes the largest expected share of the sentences, less a price for the risk of being premature.

    The price is the odds of `threshold`. A higher one never cuts earlier, as calibration needs, and 1 cuts nothing.
    At no price is a cut taken that is more likely premature than not.
    """
    risk = np.append(0, np.cumsum(probabilities[:0:-1], dtype=np.float64))
    removed = np.arange(len(risk)) / len(risk)
    worth = (1 - threshold) * (1 - risk) * removed - threshold * risk
    return len(risk) - 1 - int(worth[risk <= _EVEN_ODDS].argmax())


def first_safe(probabilities: np.ndarray, threshold: float) -> int:
    """The first sentence by which the conclusion has happened with a probability above `threshold`, or the last."""
    return min(int(np.searchsorted(concluded_by(probabilities), threshold, side="right")), len(probabilities) - 1)


def curve_for(calibration: Mapping[str, Any], group: str | None) -> Sequence[float]:
    """Return a group's calibration curve. A cutter that was calibrated without groups has one curve for all."""
    if group is None or "groups" not in calibration:
        return calibration["curve"]
    return calibration["groups"].get(group, [])


def open_ended_above(calibration: Mapping[str, Any]) -> float:
    """Return the probability of being open-ended above which a trace passes through.

    It is low enough that the share of open-ended calibration rows that are cut keeps to the default risk.
    """
    curve = calibration.get("open_ended", ())
    return (
        _OPEN_ENDED if lowest_risk(curve) > DEFAULT_RISK else min(_OPEN_ENDED, 1 - threshold_for(DEFAULT_RISK, curve))
    )


def rule_for(risk: float, calibration: Mapping[str, Any], group: str | None = None) -> Callable[[np.ndarray], int]:
    """A curve holds only for the rule that it was measured with. Format 1 names none, and used `first_safe`."""
    check_rule_is_known(calibration)
    rule = worth_the_risk if calibration.get("rule") else first_safe
    return partial(rule, threshold=threshold_for(risk, curve_for(calibration, group), calibration.get("margin", 0)))


def check_rule_is_known(calibration: Mapping[str, Any]) -> None:
    if calibration.get("rule") not in (None, RULE):
        raise OSError(f"This cutter is calibrated for an unknown rule, {calibration['rule']!r}. Upgrade hcc-datasets.")


def lowest_risk(curve: Sequence[float]) -> float:
    return 1 / (len(curve) + 1)


def default_risk(curve: Sequence[float]) -> float:
    return DEFAULT_RISK if lowest_risk(curve) <= DEFAULT_RISK else HIGHEST_DEFAULT_RISK


def threshold_for(risk: float, curve: Sequence[float] | np.ndarray, margin: float = 0) -> float:
    """Conformal risk control: the lowest threshold at which (premature rows + 1) / (rows + 1) is at most `risk`.

    `curve` holds, highest first, the threshold below which each calibration row is cut prematurely. A risk that so
    few rows cannot vouch for gives 1, at which nothing is cut. A `margin` allows that many standard errors fewer
    premature rows, so that the risk holds for most calibration sets and not only on average over them.
    """
    allowed = risk * (len(curve) + 1) + 1e-9
    rank = math.floor(max(min(allowed, 1), allowed - margin * math.sqrt(allowed * (1 - risk))))
    return float(curve[min(rank, len(curve)) - 1]) if rank and len(curve) else 1.0


def premature_rows(risk: float, calibration: Mapping[str, Any], group: str) -> int | None:
    """Count a group's calibration rows that are cut too early at the threshold that the other rows choose.

    Returns None if there are too few rows to vouch for `risk`.
    """
    curve = curve_for(calibration, group)
    if risk < lowest_risk(curve):
        return None
    # For a row above the threshold, the others are the curve without its highest value, as far as the rank goes.
    threshold = threshold_for(risk, curve[1:], calibration.get("margin", 0))
    return sum(limit > threshold for limit in curve)
