"""Choose the last sentence to keep from the cut probabilities.

A cut is premature (too early) if it deletes reasoning that the answer needs. The risk is the share of traces that may
be cut prematurely. A threshold from 0 to 1 sets how careful the cut is. A calibration curve holds one number for each
labelled trace, highest first: the threshold below which that trace would be cut prematurely.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

DEFAULT_RISK = 0.03
# The default risk of a cutter that has too few calibration traces to support DEFAULT_RISK.
HIGHEST_DEFAULT_RISK = 0.05
DECISIONS = ("risk", "most_likely")
RULE = "worth_the_risk"
_EVEN_ODDS = 0.5
# A trace that is more likely than this to be open-ended is never cut, whatever the calibration says.
_OPEN_ENDED = 0.3


def concluded_by(probabilities: np.ndarray) -> np.ndarray:
    """Return, for each sentence, the probability that no later sentence is needed."""
    return np.minimum(np.cumsum(probabilities, dtype=np.float64), 1)


def soften(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """Rescale the probabilities so that the log-odds of `concluded_by` are divided by `temperature`."""
    probabilities = probabilities.astype(np.float64)
    before = np.cumsum(probabilities) ** (1 / temperature)
    after = np.append(np.cumsum(probabilities[:0:-1])[::-1], 0) ** (1 / temperature)
    return np.diff(before / (before + after), prepend=0).clip(min=0).astype(np.float32)


def later_than(probabilities: np.ndarray, sentence: int | None) -> np.ndarray:
    """Return the probabilities conditioned on the conclusion coming after `sentence`.

    If no later sentence has any probability, the last sentence gets all of it, so nothing is cut.
    """
    if sentence is None:
        return probabilities
    later = np.where(np.arange(len(probabilities)) > sentence, probabilities, 0).astype(np.float64)
    later[-1] += 1e-6
    return (later / later.sum()).astype(np.float32)


def worth_the_risk(probabilities: np.ndarray, threshold: float) -> int:
    """Return the last sentence to keep, trading the text that is removed against the risk of a premature cut.

    The chosen cut maximises the expected share of sentences that are safely removed, minus a penalty: the chance of
    being premature times `threshold / (1 - threshold)`. A higher threshold never cuts earlier, which calibration relies
    on, and 1 cuts nothing. A cut that is more likely than not to be premature is never chosen.
    """
    early = np.append(0, np.cumsum(probabilities[:0:-1], dtype=np.float64))
    removed = np.arange(len(early)) / len(early)
    worth = (1 - threshold) * (1 - early) * removed - threshold * early
    return len(early) - 1 - int(worth[early <= _EVEN_ODDS].argmax())


def first_safe(probabilities: np.ndarray, threshold: float) -> int:
    """Return the first sentence at which `concluded_by` exceeds `threshold`, or the last sentence if none does."""
    return min(int(np.searchsorted(concluded_by(probabilities), threshold, side="right")), len(probabilities) - 1)


def curve_for(calibration: Mapping[str, Any], group: str | None) -> Sequence[float]:
    """Return a group's calibration curve. A cutter that was calibrated without groups has one curve for all."""
    if group is None or "groups" not in calibration:
        return calibration["curve"]
    return calibration["groups"].get(group, [])


def open_ended_above(calibration: Mapping[str, Any]) -> float:
    """Return the probability of being open-ended above which a trace is left uncut.

    It is set low enough that the share of open-ended calibration traces that are cut stays within the default risk.
    """
    curve = calibration.get("open_ended", ())
    return (
        _OPEN_ENDED if lowest_risk(curve) > DEFAULT_RISK else min(_OPEN_ENDED, 1 - threshold_for(DEFAULT_RISK, curve))
    )


def rule_for(risk: float, calibration: Mapping[str, Any], group: str | None = None) -> Callable[[np.ndarray], int]:
    """Return a function that maps cut probabilities to the last sentence to keep, at this risk.

    A curve is valid only for the rule that it was measured with. Cutters in format 1 name no rule and use `first_safe`.
    """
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
    """Return the lowest threshold at which (premature rows + 1) / (rows + 1) is at most `risk`.

    This is conformal risk control. If `curve` has too few labelled traces to support the risk, the result is 1, at
    which nothing is cut. `margin` lowers the allowed number of premature rows by that many standard errors, so that the
    risk holds for most calibration sets and not only on average over them.
    """
    allowed = risk * (len(curve) + 1) + 1e-9
    rank = math.floor(max(min(allowed, 1), allowed - margin * math.sqrt(allowed * (1 - risk))))
    return float(curve[min(rank, len(curve)) - 1]) if rank and len(curve) else 1.0


def premature_rows(risk: float, calibration: Mapping[str, Any], group: str) -> int | None:
    """Count a group's calibration rows that are cut too early at the threshold that the other rows choose.

    Returns None if the group has too few labelled traces to measure this risk.
    """
    curve = curve_for(calibration, group)
    if risk < lowest_risk(curve):
        return None
    # Each row should be judged by a threshold computed without it. For every row that can be premature, that is the
    # same threshold as without the curve's first row, so it is computed once.
    threshold = threshold_for(risk, curve[1:], calibration.get("margin", 0))
    return sum(limit > threshold for limit in curve)
