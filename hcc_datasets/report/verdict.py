"""Put an audit's main findings into sentences, for the terminal and the top of the report."""

from typing import Any

from hcc_datasets.columns.measured_risk import describe_groups
from hcc_datasets.corpus.own_risk import describe_risk
from hcc_datasets.report.context import describe_context
from hcc_datasets.traces.status import MEANINGS

# Rules of thumb for the share of reasoning tokens that a cut removes.
_WORTH_IT, _NEGLIGIBLE = 0.15, 0.05
_NEARLY_ALL = 0.95


def verdict(summary: dict[str, Any], risk: float | None) -> list[str]:
    left = {status: count for status, count in summary["statuses"].items() if status not in ("cut", "unchanged")}
    why = "; ".join(f"{n:,} {name} (they {MEANINGS[name].replace('`', '')})" for name, n in left.items())
    if not summary["usable"]:
        return [f"None of the {summary['sampled']:,} sampled rows can be cut: {why}."]
    removed = summary["removed_token_share"]
    overall = removed.value * summary["readable_text_share"]
    deleted = f"at a risk of {risk}" if risk else "by the most likely cut, with no bound on the risk"
    where = f" In the rows that can be cut it is {removed.format()}."
    is_diluted = summary["readable_text_share"] < _NEARLY_ALL
    lines = [
        f"{_advice(overall)} {f'about {overall:.0%}' if is_diluted else removed.format()} of the reasoning tokens come "
        f"after the conclusion, and would be deleted {deleted}.{where * is_diluted}",
        *["This cutter is adapted, so its risk setting is no measured risk."] * summary["cutter_is_adapted"],
        *(describe_context(summary["context"]) if summary["context"] else ()),
        *(describe_risk(summary["own_risk"]) if summary["own_risk"] else ()),
        f"{summary['given_rate'].format()} of the traces state their answer before deriving it. The published "
        "answer-first rate, which counts any match of the answer in the first fifth of the reasoning, even a quick "
        f"derivation or a coincidence, is {summary['answer_first_rate'].format()}.",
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


def _advice(removed: float) -> str:
    if removed >= _WORTH_IT:
        return "Cutting this corpus is worth it:"
    if removed >= _NEGLIGIBLE:
        return "Cutting this corpus is worth it only if tokens or context are tight:"
    return "Cutting this corpus is not worth it: only"


def _duration(seconds: float) -> str:
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    return next(
        (f"{seconds / size:.0f} {unit}" for unit, size in units if seconds >= 2 * size),
        f"{max(2, seconds):.0f} seconds",
    )
