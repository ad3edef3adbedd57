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
from hcc_datasets.traces.trace import Trace

REASONING, AFTER, REPLY = "reasoning_tokens", "tokens_after_conclusion", "reply_tokens"


def measure_outputs(outputs: Sequence[Entry], cutter: HCCCutter) -> list[dict[str, int | None]]:
    """Return the tokens of each output's reasoning, of its part after the conclusion, and of its reply.

    All are None if it cannot be cut. The reply is counted because a model may only have moved its checks there.
    """
    measured: list[dict[str, int | None]] = []
    for batch in batched(outputs):
        rows = [
            {"question": each["question"], "response": None if each.get("truncated") else each["response"]}
            for each in batch
        ]
        for trace, prediction, cut in cutter.cut_each(rows, Columns().read(rows)):
            if isinstance(trace, Trace) and prediction and cut.is_judged:
                tokens, reply = int(prediction.token_counts.sum()), cutter.count_tokens(trace.reply)
                measured.append({REASONING: tokens, AFTER: cut.removed_tokens, REPLY: reply})
            else:
                measured.append(dict.fromkeys((REASONING, AFTER, REPLY)))
    return measured


def overthinking(results: Sequence[Entry]) -> dict[str, Any]:
    """Return the share of all reasoning tokens that follow a conclusion, and their mean number in an output."""
    measured = [result for result in results if result.get(REASONING) is not None]
    # The samples of one problem are alike, so it is the problems that are resampled.
    totals: dict[object, np.ndarray] = defaultdict(lambda: np.zeros(4))
    for number, result in enumerate(measured):
        totals[result.get("problem_id", number)] += (result[AFTER], result[REASONING], result[REPLY], 1)
    after, reasoning, reply, outputs = np.reshape(list(totals.values()), (-1, 4)).T
    return {
        "outputs": len(measured),
        "share": ratio(after, reasoning).unless_degenerate(),
        "tokens": ratio(after, outputs).unless_degenerate(),
        REPLY: ratio(reply, outputs),
    }


def by_verdict(results: Sequence[Entry]) -> dict[str, dict[str, Any]]:
    groups = {name: [each for each in results if each["verdict"] == name] for name in ("correct", "wrong")}
    return {name: overthinking(some) for name, some in {"all": results, **groups}.items()}


def describe_overthinking(found: Mapping[str, Any], outputs: int) -> list[str]:
    if not (every := found["all"])["outputs"]:
        return ["After the conclusion: not measured, since no output has a question and a finished chain of thought."]
    lines = [
        f"After the conclusion: {every['share'].format()} of the reasoning, or {every['tokens'].format(',.0f')} tokens "
        f"in an output, before a reply of {every[REPLY].value:,.0f}. "
        f"{every['outputs']:,} of {outputs:,} outputs could be measured."
    ]
    names = [name for name in ("correct", "wrong") if found[name]["outputs"]]
    return lines + [
        f"  In {found[name]['outputs']:,} {name} answers: {found[name]['share'].format()}." for name in names
    ]
