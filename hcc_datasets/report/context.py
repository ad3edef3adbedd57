"""Measure how many sampled rows fit a student's context, before and after the deepest safe cut."""

from collections.abc import Mapping, Sequence
from typing import Any

from hcc_datasets.corpus.cleaner import Cleaner
from hcc_datasets.corpus.fitting import ChatTemplate
from hcc_datasets.corpus.token_counts import load_student_tokenizer
from hcc_datasets.intervals import share
from hcc_datasets.rows import Row


def measure_context(rows: Sequence[Row], cleaner: Cleaner, tokenizer: str, max_length: int | None) -> dict[str, Any]:
    template, layout = ChatTemplate(load_student_tokenizer(tokenizer)), cleaner.layout_of(rows)
    lengths = [
        (before, template.length(layout, {**row, **cleaned.changed}))
        for row, cleaned in zip(rows, cleaner.clean(rows), strict=True)
        if (before := template.length(layout, row))
    ]
    found: dict[str, Any] = {"max_length": max_length}
    for side, name in enumerate(("before", "after")):
        found[name] = sorted(pair[side] for pair in lengths)
        if max_length:
            found[f"fit_{name}"] = share(sum(length <= max_length for length in found[name]), len(lengths))
    return found


def describe_context(found: Mapping[str, Any]) -> list[str]:
    if not found["max_length"]:
        return []
    return [
        f"{found['fit_before'].format()} of the rows fit in {found['max_length']:,} tokens as they are, and "
        f"{found['fit_after'].format()} would fit after cutting."
    ]
