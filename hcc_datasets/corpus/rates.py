"""Measure how often the traces of a corpus state their answer before deriving it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from datasets import DatasetDict, IterableDatasetDict

from hcc_datasets.columns.answer_first import AnswerFirst
from hcc_datasets.errors import HCCError
from hcc_datasets.rows import Row, batched


@dataclass(frozen=True)
class Rates:
    """Counts and rates of answer-first traces. A rate whose denominator is zero is NaN."""

    chains: int
    """The number of traces."""
    without_string: int
    """Traces in which the answer's string never occurs. `answer_first` leaves them out, as the published rates do."""
    answer_first: float
    """The share of traces in which the answer's string occurs in the first fifth of the reasoning."""
    given: float
    """The share of readable traces with a given answer, one stated without derivation. NaN with `statistic_only`."""
    with_reference: int
    echo: float
    """Among the traces that have a reference solution, the share that quote it early in their reasoning."""


def answer_first_rate(rows: Iterable[Row], **options: Any) -> Rates:
    """Return the answer-first rates of a dataset or any iterable of rows.

    Existing `afr_*` columns are reused. If there are none, or if `options` for `AnswerFirst` are given, the rows are
    measured first.
    """
    if isinstance(rows, DatasetDict | IterableDatasetDict):
        raise HCCError(f"Rates are measured on one split at a time. Choose one of: {', '.join(map(str, rows))}.")
    chains = with_string = first = read = given = with_reference = echoes = 0
    for row in _measured(rows, options):
        chains += 1
        # JSON has no NaN, so a saved position may have become null.
        with_string += row["afr_position"] is not None and not math.isnan(row["afr_position"])
        first += bool(row["afr_first"])
        read += row.get("afr_status") in ("unchanged", "excised", "only_answer")
        given += bool(row.get("afr_given"))
        with_reference += bool(row["afr_echo_source"])
        echoes += bool(row["afr_echo"])
    rates = [part / whole if whole else math.nan for part, whole in ((first, with_string), (given, read))]
    echo = echoes / with_reference if with_reference else math.nan
    return Rates(chains, chains - with_string, rates[0], rates[1], with_reference, echo)


def _measured(rows: Iterable[Row], options: dict[str, Any]) -> Iterator[Row]:
    measurer = AnswerFirst(**options)
    for batch in batched(rows):
        yield from batch if "afr_position" in batch[0] and not options else measurer.measure(batch)
