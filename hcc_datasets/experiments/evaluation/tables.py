"""Write a comparison of training variants ("arms") as Markdown tables and a plot."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hcc_datasets import plots
from hcc_datasets.intervals import Estimate
from hcc_datasets.storage import write_bytes, write_json, write_text

TABLE, PLOT = "table.md", "accuracy.png"


def write_comparison(comparison: dict[str, Any], output: Path) -> str:
    """Write the comparison to `output` as JSON, Markdown and a plot, and return the Markdown."""
    text = "\n\n".join(_blocks(comparison)) + "\n"
    write_json(output / "comparison.json", comparison)
    write_text(output / TABLE, text)
    write_bytes(output / PLOT, _plot(comparison))
    return text


def _blocks(comparison: dict[str, Any]) -> Iterable[str]:
    benchmarks, baseline = comparison["benchmarks"], _name(comparison["baseline"])
    yield _table(
        ["Variant", *map(_name, benchmarks), "Average", "Training tokens", "Tokens per example"],
        (
            [
                _name(arm),
                *(Estimate(b["arms"][arm]["accuracy"].value).format() for b in benchmarks.values()),
                Estimate(each["average"]).format(),
                *_training(each["training"]),
            ]
            for arm, each in comparison["arms"].items()
        ),
    )
    for name, found in benchmarks.items():
        arms = {_name(arm): each for arm, each in found["arms"].items()}
        yield f"{_name(name)}: {found['problems']:,} problems. Brackets hold 95% intervals over problems."
        yield _table(
            ["Variant", "Seeds", "Accuracy", "Answered", "Tokens"],
            (
                [
                    arm,
                    str(len(e["by_seed"])),
                    e["accuracy"].format(),
                    e["answered"].format(),
                    e["tokens"].format(",.0f"),
                ]
                for arm, e in arms.items()
            ),
        )
        if paired := {arm: each["against_baseline"] for arm, each in arms.items() if each["against_baseline"]}:
            header = [
                f"Difference from {baseline}",
                "Accuracy",
                "McNemar",
                "By derivation",
                "By termination",
                "Answered",
                "Tokens",
            ]
            yield _table(header, ([arm, *_paired(each)] for arm, each in paired.items()))
        if any(not math.isnan(each["after_conclusion"].value) for each in arms.values()):
            header = ["Reasoning after the conclusion", "All", "Correct", "Wrong", "Measured", "Reply tokens"]
            header.append(f"Difference from {baseline}")
            yield _table(header, ([arm, *_after_conclusion(each)] for arm, each in arms.items()))
        if difference := found["difference_in_differences"]:
            arms_of = "({} - {}) - ({} - {})".format(*map(_name, comparison["did_arms"]))
            yield f"Difference in differences, {arms_of}: {difference.format('+.1%')}."
        if found["differing_settings"]:
            settings = _name(", ".join(found["differing_settings"]))
            yield f"Warning: the runs differ in {settings}, which can explain a gap."
        for arm, each in arms.items():
            if each["seen_in_training"]:
                yield f"Warning: {arm} was trained on {each['seen_in_training']:,} of these problems."


def _paired(found: dict[str, Any]) -> list[str]:
    accuracy, *rest = (found[name].format("+.1%") for name in ("accuracy", "derivation", "termination", "answered"))
    return [
        accuracy,
        "n/a" if math.isnan(found["accuracy"].value) else "{wins} to {losses}, p = {p:.2g}".format(**found["mcnemar"]),
        *rest,
        found["tokens"].format("+,.0f"),
    ]


def _after_conclusion(found: dict[str, Any]) -> list[str]:
    by_verdict = [Estimate(value).format() for value in found["after_conclusion_by_verdict"].values()]
    paired, others = found["against_baseline"], [f"{found['measured']:.0%}", found["reply_tokens"].format(",.0f")]
    difference = f"{paired['after_conclusion'].format('+.1%')}, on {paired['measured_in_both']:,}" if paired else ""
    return [found["after_conclusion"].format(), *by_verdict, *others, difference]


def _training(report: dict[str, Any] | None) -> list[str]:
    if not report or "tokens" not in report:
        return ["", ""]
    lengths = Estimate(*(math.nan if value is None else value for value in report["tokens_an_example"].values()))
    return [f"{report['tokens']:,}", lengths.format(",.0f")]


def _name(text: str) -> str:
    """Escape a user's name for a variant or benchmark, so that Markdown shows it as plain text."""
    return "".join(f"\\{mark}" if mark in "\\`*_[]<>|&~$" else mark for mark in " ".join(text.split()))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def _plot(comparison: dict[str, Any]) -> bytes:
    benchmarks, arms = comparison["benchmarks"], list(comparison["arms"])
    row = plots.panels(len(benchmarks), width=3 + 3 * len(benchmarks), height=1.3 + 0.35 * len(arms))
    for axes, (name, found) in zip(row, benchmarks.items(), strict=True):
        value, low, high = 100 * np.array([found["arms"][arm]["accuracy"] for arm in arms]).T
        axes.errorbar(
            value, range(len(arms)), xerr=abs(np.array([value - low, high - value])), fmt="o", color=plots.BLUE
        )
        axes.axvline(value[arms.index(comparison["baseline"])], color=plots.GREY, zorder=0)
        axes.set(title=plots.as_label(name), xlabel="Accuracy (%)", ylim=(len(arms) - 0.5, -0.5))
        axes.set_yticks(range(len(arms)), [plots.as_label(arm) if axes is row[0] else "" for arm in arms])
    return plots.png(row[0])
