"""Measure how much of a model's reasoning comes after its conclusion."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hcc_datasets.columns.cutter import HCCCutter
from hcc_datasets.intervals import ratio
from hcc_datasets.labelling.journal import Entry
from hcc_datasets.layouts.detection import Columns
from hcc_datasets.rows import batched

REASONING, AFTER = "reasoning_tokens", "tokens_after_conclusion"


def measure_outputs(outputs: Sequence[Entry], cutter: HCCCutter) -> list[dict[str, int | None]]:
    """Return each output's reasoning tokens and those after its conclusion. Both are None if it cannot be cut."""
    measured: list[dict[str, int | None]] = []
    for batch in batched(outputs):
        rows = [
            {"question": each["question"], "response": None if each.get("truncated") else each["response"]}
            for each in batch
        ]
        for _, prediction, cut in cutter.cut_each(rows, Columns().read(rows)):
            tokens = int(prediction.token_counts.sum()) if prediction and cut.is_judged else None
            measured.append({REASONING: tokens, AFTER: None if tokens is None else cut.removed_tokens})
    return measured


def overthinking(results: Sequence[Entry]) -> dict[str, Any]:
    """Return the share of all reasoning tokens that follow a conclusion, and their mean number in an output."""
    measured = [result for result in results if result.get(REASONING) is not None]
    # The samples of one problem are alike, so it is the problems that are resampled.
    totals: dict[object, np.ndarray] = defaultdict(lambda: np.zeros(3))
    for number, result in enumerate(measured):
        totals[result.get("problem_id", number)] += (result[AFTER], result[REASONING], 1)
    after, reasoning, outputs = np.reshape(list(totals.values()), (-1, 3)).T
    return {"outputs": len(measured), "share": ratio(after, reasoning), "tokens": ratio(after, outputs)}


def by_verdict(results: Sequence[Entry]) -> dict[str, dict[str, Any]]:
    groups = {name: [each for each in results if each["verdict"] == name] for name in ("correct", "wrong")}
    return {name: overthinking(some) for name, some in {"all": results, **groups}.items()}


def describe_overthinking(found: Mapping[str, Any], outputs: int) -> list[str]:
    if not (every := found["all"])["outputs"]:
        return ["After the conclusion: not measured, since no output has a question and a finished chain of thought."]
    lines = [
        f"After the conclusion: {every['share'].format()} of the reasoning, or {every['tokens'].format(',.0f')} tokens "
        f"in an output. {every['outputs']:,} of {outputs:,} outputs could be measured."
    ]
    names = [name for name in ("correct", "wrong") if found[name]["outputs"]]
    return lines + [
        f"  In {found[name]['outputs']:,} {name} answers: {found[name]['share'].format()}." for name in names
    ]
