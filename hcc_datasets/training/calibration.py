"""Calibrate a cutter: find thresholds at which the share of premature cuts (cuts made too early) meets a risk.

Each row is scored at a threshold that was chosen without it.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np

from hcc_datasets.columns.prediction import after_given_answer, choose_at_risk, choose_most_likely
from hcc_datasets.labelling.labels import LabelledTrace
from hcc_datasets.labelling.scores import Ruler, score
from hcc_datasets.layouts.selection import is_programming
from hcc_datasets.model.decision import (
    DEFAULT_RISK,
    RULE,
    curve_for,
    default_risk,
    lowest_risk,
    open_ended_above,
    soften,
    threshold_for,
    worth_the_risk,
)
from hcc_datasets.traces.endings import Endings
from hcc_datasets.traces.risk_groups import risk_group

REPORTED_RISKS = (0.01, 0.02, 0.03, 0.05, 0.1)
# Temperatures start at 1, so calibration can only make the head (the trained network) less confident. A few rows
# without an error do not justify more confidence.
TEMPERATURES = np.linspace(1, 4, 61)
# With fewer rows, most groups would have too few labelled traces to support the default risk, so all groups share one
# threshold.
FEWEST_ROWS_FOR_GROUPS = 300
# A safety margin in standard errors. It keeps the true risk below the risk setting for about four calibration sets in
# five.
MARGIN = 0.84
_STEPS = 10**6


@dataclass
class Judged:
    """A labelled trace and the predictions of a cutter that was not trained on it."""

    row: LabelledTrace
    probabilities: np.ndarray
    open_ended: float = 0.0

    @cached_property
    def ruler(self) -> Ruler:
        return Ruler.of(self.row)

    @cached_property
    def endings(self) -> Endings:
        return Endings(self.row.trace, after_given_answer(self.row.trace, self.probabilities))

    @cached_property
    def group(self) -> str:
        return risk_group(self.endings)

    @cached_property
    def is_program(self) -> bool:
        return is_programming(self.row.fields, self.row.trace)

    @cached_property
    def limit(self) -> float:
        """The threshold below which this row is cut prematurely."""
        return price_that_saves(self.cut_at, self.ruler.first_safe)

    def cut_at(self, threshold: float) -> int:
        return self.endings.choose(partial(worth_the_risk, threshold=threshold))

    def doubt(self, usual_threshold: float) -> float:
        """Return this open-ended row's predicted probability of having a conclusion, or 0 if it is not cut anyway."""
        return round(1 - self.open_ended, 6) if self.limit > usual_threshold else 0.0

    def is_passed_over(self, calibration: Mapping[str, Any]) -> bool:
        if self.is_program:
            return not calibration.get("programs")
        return self.open_ended > open_ended_above(calibration)

    def cut(self, calibration: Mapping[str, Any], risk: float) -> int:
        """Return the last sentence that a cutter with this calibration keeps."""
        chosen = choose_at_risk(self.endings, calibration, risk, self.group)
        return len(self.probabilities) - 1 if chosen is None or self.is_passed_over(calibration) else chosen


def calibrate(
    held_out: Sequence[Judged],
    cross_fitted: Sequence[Judged] = (),
    *,
    fit_confidence: bool = True,
    earlier: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Return the `calibration` field of a config.

    `held_out` and `cross_fitted` rows both set the thresholds, but only `held_out` rows are scored. If there are too
    few open-ended rows to choose a threshold for them, the one in the `earlier` calibration is kept.
    """
    closed = [each for each in (*held_out, *cross_fitted) if not each.row.is_open_ended]
    temperature = 1.0
    if fit_confidence:
        temperature = fit_temperature([each.ruler for each in closed], [each.probabilities for each in closed])
    rows = [
        Judged(each.row, soften(each.probabilities, temperature), each.open_ended)
        for each in (*held_out, *cross_fitted)
    ]
    found = _curves(rows, (earlier or {}).get("open_ended", []))
    lengths, scored = [each.row.trace.length for each in rows], rows[: len(held_out)]
    cuts = cross_fit(scored, found, _reported_risks(found))
    return {
        "rows": len(rows),
        "problems": len({each.row.problem for each in rows}),
        "median_characters": int(np.median(lengths)),
        "longest_characters": max(lengths),
        "scored_rows": len(scored),
        "scores": _scores(scored, cuts),
        "temperature": temperature,
        **found,
    }


def _curves(rows: Sequence[Judged], earlier_open_ended: Sequence[float]) -> dict[str, Any]:
    """Return the curves from which a threshold can be read for any risk."""
    limits = [each.limit for each in rows if not each.row.is_open_ended]
    found: dict[str, Any] = {"rule": RULE, "curve": sorted(limits, reverse=True)}
    usual = threshold_for(DEFAULT_RISK, found["curve"])
    doubts = [each.doubt(usual) for each in rows if _sets_open_ended(each)]
    is_enough = lowest_risk(doubts) <= DEFAULT_RISK
    found["open_ended"] = sorted(doubts, reverse=True) if is_enough else list(earlier_open_ended)
    # If most labelled traces are programs, the user means to cut programs, so treat them like any other trace.
    found["programs"] = 2 * sum(each.is_program for each in rows) > len(rows)
    if len(rows) < FEWEST_ROWS_FOR_GROUPS:
        return found
    # Rows that are left uncut can never be premature. Counting them would allow more premature cuts among the rest.
    groups = defaultdict(list)
    for each in rows:
        if not each.is_passed_over(found):
            groups[each.group].append(each.limit)
    return {**found, "margin": MARGIN, "groups": {name: sorted(groups[name], reverse=True) for name in sorted(groups)}}


def _sets_open_ended(each: Judged) -> bool:
    """Return whether this row helps to set the threshold for open-ended traces.

    A cutter that was not trained to recognise them predicts exactly 0 for every trace, so its rows do not.
    """
    return each.row.is_open_ended and each.open_ended > 0


def cross_fit(rows: Sequence[Judged], calibration: Mapping[str, Any], risks: Sequence[float]) -> dict[float, list[int]]:
    """Return, for each risk, the last sentence kept in each calibration row.

    Each row is cut at the thresholds that the calibration gives when the row's own problem is left out.
    """
    problems = defaultdict(list)
    for index, each in enumerate(rows):
        problems[each.row.problem].append(index)
    cuts = {risk: [0] * len(rows) for risk in risks}
    for indices in problems.values():
        others = _without(calibration, [rows[index] for index in indices])
        for risk, index in product(risks, indices):
            cuts[risk][index] = rows[index].cut(others, risk)
    return cuts


def _without(calibration: Mapping[str, Any], rows: Sequence[Judged]) -> dict[str, Any]:
    def remove(curve: Sequence[float], value: float) -> Sequence[float]:
        """Remove the nearest value, since rounding can change a probability slightly between batches."""
        return np.delete(curve, np.abs(np.subtract(curve, value)).argmin()).tolist() if curve else curve

    found, usual = dict(calibration), threshold_for(DEFAULT_RISK, calibration["curve"])
    for each in rows:
        if not each.row.is_open_ended:
            found["curve"] = remove(found["curve"], each.limit)
        if _sets_open_ended(each):
            found["open_ended"] = remove(found["open_ended"], each.doubt(usual))
        if "groups" in found and not each.is_passed_over(calibration):
            found["groups"] = {**found["groups"], each.group: remove(curve_for(found, each.group), each.limit)}
    return found


def held_out_scores(rows: Sequence[Judged], calibration: dict[str, Any]) -> dict[str, Any]:
    """Score rows that neither trained nor calibrated the cutter."""
    cuts = {risk: [each.cut(calibration, risk) for each in rows] for risk in _reported_risks(calibration)}
    return {"rows": len(rows), "problems": len({each.row.problem for each in rows}), "scores": _scores(rows, cuts)}


def fit_temperature(rulers: Sequence[Ruler], probabilities: Sequence[np.ndarray]) -> float:
    """Return the temperature whose confidences best predict which cuts at the default risk are safe."""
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
    """Return the threshold below which `worth_the_risk` cuts prematurely, before `Endings` adjusts the cut."""
    return price_that_saves(partial(worth_the_risk, probabilities), ruler.first_safe)


def price_that_saves(cut_at: Callable[[float], int], first_safe: int) -> float:
    """Return the lowest threshold at which `cut_at` is not premature, rounded up to keep the config short."""
    if cut_at(0) >= first_safe:
        return 0.0
    return bisect_left(range(_STEPS), first_safe, key=lambda step: cut_at(step / _STEPS)) / _STEPS


def first_mention(judged: Judged) -> int:
    """Return the first sentence that holds the trace's own answer, or else the last. This is the baseline cut."""
    reached = judged.endings.matches.reached
    mentions = reached.sum(1) == max(1, reached.shape[1])
    return int(mentions.argmax()) if mentions.any() else len(mentions) - 1


def _reported_risks(calibration: Mapping[str, Any]) -> list[float]:
    return [risk for risk in REPORTED_RISKS if risk >= lowest_risk(calibration["curve"])]


def _scores(rows: Sequence[Judged], cuts: dict[float, list[int]]) -> dict[str, dict[str, float]]:
    decisions = {f"risk {risk}": kept for risk, kept in cuts.items()}
    decisions["most likely"] = [choose_most_likely(each.endings) for each in rows]
    decisions["first mention"] = list(map(first_mention, rows))
    return {name: score([each.ruler for each in rows], kept) for name, kept in decisions.items()}
