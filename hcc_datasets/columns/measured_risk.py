"""The risk that a cutter was measured to have in each group of traces, for summaries, audits and cards."""

from collections.abc import Mapping
from typing import Any

from hcc_datasets.columns.cutter import HCCCutter
from hcc_datasets.torchless import decisions
from hcc_datasets.traces.risk_groups import GROUPS

GroupRisks = dict[str, dict[str, Any]]


def measured_risks(cutter: HCCCutter) -> GroupRisks:
    """For each group, count the labelled traces and how many of them the risk setting cuts too early (`premature`).

    `premature` is None for a group with too few labelled traces to measure this risk. The result is empty for a cutter
    without groups, and for an adapted one, whose curves were measured before it was adapted.
    """
    calibration = cutter.config.calibration or {}
    if "groups" not in calibration or cutter.is_adapted or cutter.decision != "risk":
        return {}
    return {
        name: {
            "labelled": len(decisions.curve_for(calibration, name)),
            "premature": decisions.premature_rows(cutter.risk, calibration, name),
        }
        for name in GROUPS
    }


def describe_groups(risks: GroupRisks, counts: Mapping[str, int]) -> list[str]:
    """Return a sentence for each group that occurs in a corpus. `counts` holds the corpus's traces per group."""
    lines = []
    for name in (name for name in GROUPS if name in risks and counts.get(name)):
        labelled, premature = risks[name]["labelled"], risks[name]["premature"]
        measured = (
            f"passed through, since {labelled:,} labelled traces of this kind are too few to measure this risk"
            if premature is None
            else f"of {labelled:,} labelled traces of this kind, {premature / labelled:.1%} were cut too early"
        )
        lines.append(f"{GROUPS[name]} ({counts[name]:,} here): {measured}.")
    return lines
