"""`hcc screen`: measure how much more often a teacher states the answer early when it is shown the answer.

It compares two prompt variants ("arms"): blind, where the teacher is not shown the answer, and leaked, where it is. AFR
is the answer-first rate, and ΔAFR is the leaked rate minus the blind rate.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from hcc_datasets import plots
from hcc_datasets.answer_first.statistic import EARLY
from hcc_datasets.columns.answer_first import AnswerFirst
from hcc_datasets.digests import digest_of
from hcc_datasets.errors import HCCError
from hcc_datasets.experiments.problems import Problem
from hcc_datasets.experiments.teachers.generation import Teacher, is_finished
from hcc_datasets.intervals import Estimate, bootstrap
from hcc_datasets.layouts.gold import describe_columns
from hcc_datasets.rows import Row, as_text, batched
from hcc_datasets.sources.reading import read_rows
from hcc_datasets.storage import write_bytes, write_json
from hcc_datasets.traces.answers.choices import has_options

FEWEST_PAIRS = 30
VERY_EARLY = 0.05
# Warn if the two variants differ by more than this in the share of traces that never mention the answer.
_UNEVEN = 0.1
# Each teacher's ΔAFR and MATH-500 penalty in points, from a third party's notes on the paper of Lee et al.
TEACHERS = {
    "Qwen3-8B": (20.8, 16.2),
    "Qwen3-4B": (26.6, 29.2),
    "Qwen3-1.7B": (26.2, 29.8),
    "GLM-Z1-9B": (11.1, 12.2),
    "R1-Distill-Llama-8B": (-0.2, 1.2),
    "R1-Distill-Qwen-7B": (11.0, 7.3),
    "R1-Distill-Qwen-14B": (9.3, 8.8),
    "Llama-Nemotron-8B": (17.9, 17.6),
}
_DELTAS, _PENALTIES = np.array(list(TEACHERS.values())).T
LINE = stats.linregress(_DELTAS, _PENALTIES)


@dataclass
class Arm:
    """Where the answer first appears in each problem's traces, from 0 to 1, or NaN if it never appears."""

    positions: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    multiple_choice: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, rows: Iterable[Row], measurer: AnswerFirst, *, pair_by: str | None) -> "Arm":
        """Measure the rows, and group them into problems by the column `pair_by`, or else by their question."""
        arm = cls()
        for batch in batched(rows):
            exchanges = measurer.columns.read(batch, needs_question=not pair_by)
            for row, exchange, measured in zip(batch, exchanges, measurer.measure(batch), strict=True):
                question = as_text(exchange.question)
                if key := as_text(row[pair_by]) if pair_by else question and digest_of([question]):
                    arm.positions[key].append(measured["afr_position"])
                    arm.multiple_choice |= {key} if has_options(question) else set()
        return arm

    def counts(self, keys: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each problem, how many traces mention the answer early and how many mention it at all."""
        traces = [np.array(self.positions[key]) for key in keys]
        return np.array([(each < EARLY).sum() for each in traces]), np.array([(each >= 0).sum() for each in traces])


def read_arms(sources: Sequence[str], measurer: AnswerFirst, say: Callable[[str], None]) -> list[Arm]:
    rows = [read_rows([name]) for name in sources]
    firsts = [next(each) for each in rows]
    for name, first in zip(sources, firsts, strict=True):
        layout = measurer.columns.detect([first], needs_question=False)
        say(f"{name} has {describe_columns(layout, [first], measurer.gold_column)}.")
    pair_by = "problem_id" if all("problem_id" in first for first in firsts) else None
    return [Arm.of(chain([first], rest), measurer, pair_by=pair_by) for first, rest in zip(firsts, rows, strict=True)]


def sample_arms(
    teacher: Teacher, problems: Sequence[Problem], output: Path, measurer: AnswerFirst
) -> tuple[list[Arm], int]:
    """Sample the blind and leaked variants, and return them with the number of unfinished traces. Nothing is graded."""
    arms, unfinished = [], 0
    with teacher.journal(output, problems) as journal:
        for name in ("blind", "rationalize"):
            teacher.sample(journal, problems, name)
            keys = [key for problem in problems for key in teacher.keys(problem, name) if key in journal]
            finished = [key for key in keys if is_finished(journal[key])]
            arms.append(Arm.of((journal[key] for key in finished), measurer, pair_by="problem_id"))
            unfinished += len(keys) - len(finished)
    return arms, unfinished


def screen(blind: Arm, leaked: Arm, output: Path) -> dict[str, Any]:
    keys = sorted(blind.positions.keys() & leaked.positions.keys())
    if blind.positions and leaked.positions and not keys:
        raise HCCError(
            "The blind and leaked traces have no problem in common. Give both files a problem_id column, "
            "or the same questions without the answer in them."
        )
    counts = [*blind.counts(keys), *leaked.counts(keys)]
    usable = int(((counts[1] > 0) & (counts[3] > 0)).sum())
    every = {
        name: np.array([p for key in keys for p in arm.positions[key]])
        for name, arm in (("blind", blind), ("leaked", leaked))
    }
    found = {name: positions[~np.isnan(positions)] for name, positions in every.items()}
    summary: dict[str, Any] = {
        "pairs": len(keys),
        "pairs_with_string": usable,
        "unpaired_problems": len(blind.positions.keys() ^ leaked.positions.keys()),
        **{name: _describe(every[name], found[name]) for name in every},
        "enough_data": usable >= FEWEST_PAIRS,
        "warnings": [],
    }
    if options := len(blind.multiple_choice.intersection(keys)):
        summary["warnings"].append(
            f"{options:,} of {len(keys):,} problems are multiple choice. A text search means little for option "
            "letters, which occur in most text, and the paper found no harm on multiple choice."
        )
    if keys and abs(np.isnan(every["blind"]).mean() - np.isnan(every["leaked"]).mean()) > _UNEVEN:
        summary["warnings"].append(
            "The answer is missing from one variant's traces far more often than the other's, so the two rates cover "
            "different problems. If that variant has traces with wrong answers, give --answer box."
        )
    if summary["enough_data"]:
        delta = bootstrap(lambda a, b, c, d: 100 * (c.sum() / d.sum() - a.sum() / b.sum()), *counts)
        test = stats.ks_2samp(found["blind"], found["leaked"], method="asymp")
        summary |= {"delta_afr": delta, "ks": {"statistic": float(test.statistic), "p": float(test.pvalue)}}
        summary |= {"predicted_penalty": predicted_penalty(delta), "teachers_r": float(LINE.rvalue)}
        if not _DELTAS.min() <= delta.value <= _DELTAS.max():
            summary["warnings"].append(
                f"ΔAFR lies outside the eight teachers' range ({_DELTAS.min()} to {_DELTAS.max()}), so the predicted "
                "penalty is an extrapolation."
            )
    write_bytes(output / "positions.png", _plot(found))
    write_json(output / "screen.json", {"hcc_format_version": 1, **summary})
    return summary


def predicted_penalty(delta: Estimate) -> Estimate:
    """Return the MATH-500 points that a student is predicted to lose, from a line through the paper's teachers.

    The interval is the line's prediction interval for a new teacher, widened by the uncertainty of its ΔAFR.
    """
    count, value = len(_DELTAS), LINE.intercept + LINE.slope * delta.value
    residual = ((_PENALTIES - LINE.intercept - LINE.slope * _DELTAS) ** 2).sum() / (count - 2)
    leverage = 1 + 1 / count + (delta.value - _DELTAS.mean()) ** 2 / (count * _DELTAS.var())
    of_line = stats.t.ppf(0.975, count - 2) * math.sqrt(residual * leverage)
    reach = math.hypot(of_line, LINE.slope * (delta.high - delta.low) / 2)
    return Estimate(float(value), float(value - reach), float(value + reach))


def report(summary: dict[str, Any]) -> list[str]:
    lines = [f"{summary['pairs']:,} problems are in both variants, and {summary['unpaired_problems']:,} in only one."]
    for name in ("blind", "leaked"):
        arm = summary[name]
        figures = "AFR {afr:.1%}, median position {median:.3f}, {within_5_percent:.1%} within the first 5%. "
        lines.append(
            f"{name.title()}: {figures.format(**arm) if arm['chains'] > arm['without_string'] else ''}"
            f"The answer never appears in {arm['without_string']:,} of {arm['chains']:,} traces."
        )
    if summary["enough_data"]:
        lines += [
            f"ΔAFR: {summary['delta_afr'].format('+.1f')} points. KS: D = {summary['ks']['statistic']:.3f}, "
            f"p = {summary['ks']['p']:.2g}.",
            f"A line through the paper's eight teachers (r = {summary['teachers_r']:.2f}) predicts a MATH-500 penalty "
            f"of {summary['predicted_penalty'].format('.1f')} points.",
        ]
    else:
        lines.append(
            f"Not enough data: the answer appears in both variants for {summary['pairs_with_string']} problems, and "
            f"at least {FEWEST_PAIRS} are needed."
        )
    return lines + [f"Warning: {note}" for note in summary["warnings"]]


def _describe(every: np.ndarray, found: np.ndarray) -> dict[str, float]:
    known = found if len(found) else np.array([math.nan])
    shares = [float((found < edge).mean()) if len(found) else math.nan for edge in (EARLY, VERY_EARLY)]
    figures = {"afr": shares[0], "median": float(np.median(known)), "within_5_percent": shares[1]}
    return {"chains": len(every), "without_string": len(every) - len(found), **figures}


def _plot(found: dict[str, np.ndarray]) -> bytes:
    [axes] = plots.panels()
    for (name, positions), colour in zip(found.items(), plots.COLOURS, strict=False):
        if len(positions):
            axes.ecdf(positions, label=name, color=colour)
            axes.legend(frameon=False, loc="lower right")
    axes.axvline(EARLY, color=plots.GREY, zorder=0)
    axes.set(xlim=(-0.01, 1), xlabel="Position of the answer's first mention", ylabel="Share of traces")
    return plots.png(axes)
