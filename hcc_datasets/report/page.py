"""Write `report.html` and `summary.json`."""

import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hcc_datasets
from hcc_datasets.columns.measured_risk import describe_groups
from hcc_datasets.report import figures
from hcc_datasets.report.summary import summarise
from hcc_datasets.report.survey import Case, Survey, Surveyor
from hcc_datasets.report.viewer import TEMPLATES
from hcc_datasets.storage import write_json, write_text

FORMAT_VERSION = 1
REPORT, SUMMARY = "report.html", "summary.json"
_SHOWN_OF_A_KIND = 100
_REASONS = {
    "unclosed": "their reasoning never closes, as when generation hits its token limit",
    "no_reasoning": "they hold no reasoning to cut",
    "no_answer": "they have no final answer that a cut could be sure to keep",
    "no_prompt": "they have no question",
    "programming": "they are programming tasks, which need --programming",
    "open_ended": "they are open-ended, with no conclusion to cut after",
    "risk_unmeasured": "the cutter has too few labelled traces like them to support this risk",
    "unknown_markup": "they hold tags, control tokens or JSON that a cut could damage",
    "tool_call": "they end in a tool call",
    "too_long": "they are over the size limit",
    "repeated_tags": "they have several closing tags, so the end of their reasoning is unclear",
}


def write_report(surveys: Sequence[Survey], surveyor: Surveyor, output: Path, *, command: str) -> list[str]:
    """Write both files, and return the lines to print. The first survey is the corpus, and the rest are overlays."""
    cutter = surveyor.cleaner.cutter
    risk = cutter.risk if cutter.decision == "risk" else None
    summaries = [summarise(survey, cutter) for survey in surveys]
    main, metrics = summaries[0], summaries[0]["diagnostics"]["metrics"]
    if main["given_rate"].value > 0:
        command += " --answer-first excise"
    settings = {
        "package_version": hcc_datasets.__version__,
        "cutter": cutter.stored.digest(),
        "risk": risk,
        "seed": surveyor.seed,
        "evaluator": surveys[0].evaluator,
        "boundary": surveyor.boundary,
        "next_command": command if main["usable"] else None,
    }
    has_contrast = bool(metrics and metrics["nll"]["traces"])
    traces = [trace for trace in surveys[0].diagnosed if trace]
    page = TEMPLATES.get_template("report.html").render(
        main=main,
        summaries=summaries,
        sources=[(summary["source"], summary) for summary in summaries],
        settings=settings,
        verdict=verdict(main, risk),
        risk_figure=figures.risk_figure(summaries) if main["saved_by_risk"] else None,
        contrast=list(figures.contrast_figures(metrics, traces)) if has_contrast else [],
        overlay=list(figures.overlay_figures(summaries)) if metrics and len(summaries) > 1 else [],
        names=figures.NAMES,
        cases=_shown(surveys[0].cases),
        nonce=secrets.token_hex(16),
    )
    write_json(output / SUMMARY, {"hcc_format_version": FORMAT_VERSION, **main, **settings, "overlays": summaries[1:]})
    write_text(output / REPORT, page)
    return verdict(main, risk) + main["notes"] + [f"Next: {command}"] * bool(main["usable"])


def verdict(summary: dict[str, Any], risk: float | None) -> list[str]:
    """Return the main findings, as sentences for the top of the report."""
    left = {status: count for status, count in summary["statuses"].items() if status not in ("cut", "unchanged")}
    why = "; ".join(
        f"{n:,} {name} ({_REASONS.get(name, 'their response is missing, empty or not text')})"
        for name, n in left.items()
    )
    if not summary["usable"]:
        return [f"None of the {summary['sampled']:,} sampled rows can be cut: {why}."]
    lines = [
        f"{summary['removed_token_share'].format()} of the reasoning tokens come after the conclusion, and would be "
        + (f"deleted at a risk of {risk}." if risk else "deleted by the most likely cut, with no bound on the risk."),
        f"{summary['given_rate'].format()} of the traces state their answer before deriving it. The published "
        "answer-first rate, which counts any match of the answer in the first fifth of the reasoning, even a quick "
        "derivation or a coincidence, is "
        f"{summary['answer_first_rate'].format()}.",
        f"{summary['unusable_share'].format()} of the rows cannot be cut and would be copied unchanged: {why}."
        if left
        else "Every sampled row can be handled.",
    ]
    if summary["rows"]:
        duration = _duration(summary["full_run_seconds"])
        lines.append(f"Cleaning these {summary['rows']:,} rows would take about {duration} on this machine.")
    lines += describe_groups(summary["measured_risks"], summary["risk_groups"])
    if count := summary["past_calibration"]:
        lines.append(
            f"{count:,} sampled traces are longer than any in the calibration set, so their risk is unmeasured."
        )
    return lines


def _duration(seconds: float) -> str:
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    return next(
        (f"{seconds / size:.0f} {unit}" for unit, size in units if seconds >= 2 * size),
        f"{max(2, seconds):.0f} seconds",
    )


def _shown(cases: list[Case]) -> list[Case]:
    """Return the cases to show. A large sample is reduced to the first, least confident and most heavily cut."""
    read = [case for case in cases if case.cut.is_judged]
    orders = (cases, sorted(read, key=lambda case: case.cut.confidence), sorted(read, key=lambda case: -case.removed))
    names = {case.name for order in orders for case in order[:_SHOWN_OF_A_KIND]}
    return [case for case in cases if case.name in names or len(cases) <= len(orders) * _SHOWN_OF_A_KIND]
