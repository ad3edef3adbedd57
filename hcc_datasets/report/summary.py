"""Compute the numbers of an audit, which go into `summary.json` and the report."""

import math
from collections import Counter, defaultdict
from typing import Any

from hcc_datasets.columns.cutter import HCCCutter
from hcc_datasets.columns.measured_risk import measured_risks
from hcc_datasets.columns.workers import usable_cores
from hcc_datasets.corpus.own_risk import risks_to_try
from hcc_datasets.corpus.pool import MOST_PROCESSES
from hcc_datasets.diagnostics.statistics import contrast
from hcc_datasets.intervals import ratio, share
from hcc_datasets.report.survey import Case, Survey
from hcc_datasets.traces.trace import Trace

_MOST_GROUPS = 20
_LONGEST_NAME = 80


def summarise(survey: Survey, cutter: HCCCutter) -> dict[str, Any]:
    read = [case for case in survey.cases if case.prediction]
    lengths = [case.found.trace.length for case in read if isinstance(case.found.trace, Trace) and case.cut.deleted]
    cores = min(usable_cores(), MOST_PROCESSES) if cutter.runs_in_numpy else 1
    return {
        "source": survey.name,
        "rows": survey.rows,
        "clustered": survey.is_clustered,
        "layout": survey.layout,
        "notes": survey.notes,
        **_rates(survey.cases),
        "readable_text_share": _characters(read) / max(1, _characters(survey.cases)),
        "cutter_is_adapted": cutter.is_adapted,
        "statuses": dict(Counter(case.cut.status for case in survey.cases).most_common()),
        "past_calibration": sum(length > cutter.longest_calibrated for length in lengths),
        "risk_groups": dict(Counter(case.cut.risk_group for case in read if case.cut.risk_group)),
        "measured_risks": measured_risks(cutter),
        "full_run_seconds": survey.rows and survey.seconds_a_row * survey.rows / cores,
        "saved_by_risk": _saved_by_risk(read, cutter),
        "context": survey.context,
        "own_risk": survey.own_risk,
        "by": {column: _breakdown(survey.cases, column) for column in survey.by},
        "diagnostics": {**contrast(survey.diagnosed), "past_context": survey.past_context},
    }


def _characters(cases: list[Case]) -> int:
    return sum(len(case.found.exchange.text) for case in cases)


def _rates(cases: list[Case]) -> dict[str, Any]:
    read = [case for case in cases if case.prediction]
    with_string = [case for case in read if not math.isnan(case.found.position.share)]
    judged = sum(case.cut.is_judged for case in cases)
    return {
        "sampled": len(cases),
        "usable": judged,
        "unusable_share": share(len(cases) - judged, len(cases)),
        "removed_token_share": ratio([case.cut.removed_tokens for case in read], [case.tokens for case in read]),
        "answer_first_rate": share(sum(case.found.position.is_first for case in read), len(with_string)),
        "without_string": len(read) - len(with_string),
        "given_rate": share(sum(bool(case.found.excision.given) for case in read), len(read)),
    }


def _saved_by_risk(read: list[Case], cutter: HCCCutter) -> list[dict[str, Any]]:
    pairs = [(c.found.trace, c.prediction) for c in read if isinstance(c.found.trace, Trace) and c.prediction]
    found = []
    for risk in risks_to_try(cutter) if read else ():
        removed = [cutter.decide(trace, prediction, risk=risk).removed_tokens for trace, prediction in pairs]
        found.append({"risk": risk, "saved": ratio(removed, [case.tokens for case in read])})
    return found


def _breakdown(cases: list[Case], column: str) -> dict[str, Any]:
    names = [str(case.row[column])[:_LONGEST_NAME] for case in cases]
    groups: dict[str, list[Case]] = defaultdict(
        list, {name: [] for name, _ in Counter(names).most_common(_MOST_GROUPS)}
    )
    for name, case in zip(names, cases, strict=True):
        groups[name if name in groups else "(all others)"].append(case)
    return {name: _rates(group) for name, group in groups.items()}
