"""Write `report.html` and `summary.json`."""

import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path

import hcc_datasets
from hcc_datasets.report import figures
from hcc_datasets.report.review import review_data
from hcc_datasets.report.summary import summarise
from hcc_datasets.report.survey import Case, Survey, Surveyor
from hcc_datasets.report.verdict import verdict
from hcc_datasets.report.viewer import TEMPLATES
from hcc_datasets.storage import write_json, write_text

FORMAT_VERSION = 1
REPORT, SUMMARY = "report.html", "summary.json"
_SHOWN_OF_A_KIND = 100


def write_report(surveys: Sequence[Survey], surveyor: Surveyor, output: Path, *, command: str) -> list[str]:
    """Write both files, and return the lines to print. The first survey is the corpus, and the rest are overlays."""
    cutter = surveyor.cleaner.cutter
    risk = cutter.risk if cutter.decision == "risk" else None
    summaries = [summarise(survey, cutter) for survey in surveys]
    main, metrics = summaries[0], summaries[0]["diagnostics"]["metrics"]
    if main["given_rate"].value > 0 and not (main["context"] and main["context"]["max_length"]):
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
    review = review_data(surveys[0].cases, cutter)
    page = TEMPLATES.get_template("report.html").render(
        main=main,
        summaries=summaries,
        sources=[(summary["source"], summary) for summary in summaries],
        settings=settings,
        verdict=verdict(main, risk),
        risk_figure=figures.risk_figure(summaries) if main["saved_by_risk"] else None,
        context_figure=figures.context_figure(main["context"]) if (main["context"] or {}).get("before") else None,
        review=review,
        contrast=list(figures.contrast_figures(metrics, traces)) if has_contrast else [],
        overlay=list(figures.overlay_figures(summaries)) if metrics and len(summaries) > 1 else [],
        names=figures.NAMES,
        cases=_shown(surveys[0].cases, review["traces"]),
        nonce=secrets.token_hex(16),
    )
    write_json(output / SUMMARY, {"hcc_format_version": FORMAT_VERSION, **main, **settings, "overlays": summaries[1:]})
    write_text(output / REPORT, page)
    return verdict(main, risk) + main["notes"] + [f"Next: {command}"] * bool(main["usable"])


def _shown(cases: list[Case], reviewed: Iterable[str]) -> list[Case]:
    """Return the cases to show. A large sample is reduced to the first, least confident and most heavily cut."""
    read = [case for case in cases if case.cut.is_judged]
    orders = (cases, sorted(read, key=lambda case: case.cut.confidence), sorted(read, key=lambda case: -case.removed))
    names = {case.name for order in orders for case in order[:_SHOWN_OF_A_KIND]}
    names |= set(reviewed)
    return [case for case in cases if case.name in names or len(cases) <= len(orders) * _SHOWN_OF_A_KIND]
