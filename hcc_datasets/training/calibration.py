"""Calibrate the risk dial, and measure it on rows that did not set their own threshold."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hcc_datasets.model.decision import (
    RULE,
    default_risk,
    later_than,
    lowest_risk,
    rule_for,
    soften,
    threshold_for,
    worth_the_risk,
)
from hcc_datasets.traces.cues import compute_cues
from hcc_datasets.traces.given import find_given
from hcc_datasets.training.labels import LabelledTrace
from hcc_datasets.training.scores import Ruler, score

REPORTED_RISKS = (0.01, 0.02, 0.03, 0.05, 0.1)
# A head is only ever made less sure: a few rows without an error are no proof that it should be surer.
TEMPERATURES = np.linspace(1, 4, 61)
_STEPS = 10**6


def calibrate(
    rows: Sequence[LabelledTrace], probabilities: Sequence[np.ndarray], *, fit_confidence: bool = True
) -> dict[str, Any]:
    """The `calibration` field of a config, from rows that did not train the head."""
    rulers = [Ruler.of(row) for row in rows]
    temperature = fit_temperature(rulers, probabilities) if fit_confidence else 1.0
    probabilities = after_given(rows, [soften(p, temperature) for p in probabilities])
    limits = np.array([premature_below(ruler, p) for ruler, p in zip(rulers, probabilities, strict=True)])
    curve = sorted(limits.tolist(), reverse=True)
    lengths = [row.trace.length for row in rows]
    return {
        "rows": len(rows),
        "problems": len({row.problem for row in rows}),
        "median_characters": int(np.median(lengths)),
        "longest_characters": max(lengths),
        "scores": _scores(rows, probabilities, curve, lambda risk: cross_fit(rows, probabilities, limits, risk)),
        "temperature": temperature,
        "rule": RULE,
        "curve": curve,
    }


def held_out_scores(
    rows: Sequence[LabelledTrace], probabilities: Sequence[np.ndarray], calibration: dict[str, Any]
) -> dict[str, Any]:
    """On rows that neither trained nor calibrated the head."""
    later = after_given(rows, probabilities)
    scores = _scores(rows, later, calibration["curve"], lambda risk: list(map(rule_for(risk, calibration), later)))
    return {"rows": len(rows), "problems": len({row.problem for row in rows}), "scores": scores}


def after_given(rows: Sequence[LabelledTrace], probabilities: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [later_than(p, find_given(row.trace)) for row, p in zip(rows, probabilities, strict=True)]


def _scores(
    rows: Sequence[LabelledTrace],
    probabilities: Sequence[np.ndarray],
    curve: Sequence[float],
    cuts_at: Callable[[float], list[int]],
) -> dict[str, dict[str, float]]:
    decisions = {f"risk {risk}": cuts_at(risk) for risk in REPORTED_RISKS if risk >= lowest_risk(curve)}
    decisions["most likely"] = [int(p.argmax()) for p in probabilities]
    decisions["first mention"] = [first_mention(row) for row in rows]
    rulers = [Ruler.of(row) for row in rows]
    return {name: score(rulers, kept) for name, kept in decisions.items()}


def fit_temperature(rulers: Sequence[Ruler], probabilities: Sequence[np.ndarray]) -> float:
    """The temperature whose confidence best predicts which of the raw head's cuts, at the default risk, are safe."""
    curve = sorted(map(premature_below, rulers, probabilities), reverse=True)
    threshold = threshold_for(default_risk(curve), curve)
    losses = np.zeros_like(TEMPERATURES)
    for ruler, p in zip(rulers, probabilities, strict=True):
        kept = worth_the_risk(p, threshold)
        before, after = p[: kept + 1].sum(dtype=float), p[kept + 1 :].sum(dtype=float)
        if before and after:
            log_odds = math.log(before / after) / TEMPERATURES
            losses += np.logaddexp(0, -log_odds if kept >= ruler.first_safe else log_odds)
    return round(float(TEMPERATURES[losses.argmin()]), 2)


def premature_below(ruler: Ruler, probabilities: np.ndarray) -> float:
    """The threshold below which this row is cut prematurely, rounded up to keep the config short."""
    step = bisect_left(range(_STEPS), ruler.first_safe, key=lambda step: worth_the_risk(probabilities, step / _STEPS))
    return step / _STEPS


def cross_fit(
    rows: Sequence[LabelledTrace], probabilities: Sequence[np.ndarray], limits: np.ndarray, risk: float
) -> list[int]:
    """Cut each row at the threshold that the other problems' rows choose."""
    order = np.argsort(-limits)
    names, problem_of = np.unique([row.problem for row in rows], return_inverse=True)
    thresholds = [threshold_for(risk, limits[order[problem_of[order] != left_out]]) for left_out in range(len(names))]
    return [worth_the_risk(p, thresholds[problem]) for p, problem in zip(probabilities, problem_of, strict=True)]


def first_mention(row: LabelledTrace) -> int:
    """The baseline rule: keep everything up to the first sentence that holds the trace's own answer."""
    mentions = compute_cues(row.trace, ["mention"])[:, 0]
    return int(mentions.argmax()) if mentions.any() else len(mentions) - 1
