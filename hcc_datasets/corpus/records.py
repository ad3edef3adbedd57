"""The record of what happened to each row, and the totals over many rows.

`given` refers to a given answer, one that a trace states without derivation. `answer_first` is the published substring
rule: the answer's string occurs in the first fifth of the reasoning.
"""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import add
from typing import Any

from datasets import Features, List, Value

from hcc_datasets.columns.measured_risk import GroupRisks, describe_groups
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.status import UNREADABLE, Status

Record = dict[str, Any]

_SPANS = List({"start": Value("int64"), "end": Value("int64")})
RECORD = Features(
    {
        "status": Value("string"),
        "confidence": Value("float64"),
        "risk_groups": List(Value("string")),
        "tokens": Value("int64"),
        "removed_tokens": Value("int64"),
        "past_calibration": Value("bool"),
        "answer_first": Value("bool"),
        "given": Value("bool"),
        "multiple_choice": Value("bool"),
        "traces": List(
            {
                "path": Value("string"),
                "status": Value("string"),
                "confidence": Value("float64"),
                "deleted": _SPANS,
                "cut_probs": List(Value("float32")),
                "afr_position": Value("float64"),
                "given": _SPANS,
            }
        ),
        "copies": List({"path": Value("string"), "deleted": _SPANS}),
    }
)
STORED_RECORD = Features({"row": Value("int64"), **RECORD}).arrow_schema
_COUNTERS = ("rows", "traces", "risk_groups")
# Histogram edges, with four bins per doubling, from 16 to a million tokens.
LENGTH_EDGES = [round(2 ** (step / 4)) for step in range(16, 81)]


def stored_spans(spans: Iterable[Span]) -> list[dict[str, int]]:
    return [span._asdict() for span in spans]


def upgraded(record: Record) -> Record:
    """Return a record in the current format, with defaults for the fields that older formats lack."""
    traces = [{"afr_position": math.nan, "given": [], **trace} for trace in record["traces"]]
    added = {"answer_first": False, "given": False, "multiple_choice": False, "risk_groups": []}
    return {**added, **record, "traces": traces}


def is_kept(record: Record) -> bool:
    return bool(record["status"] != Status.DROPPED.value)


@dataclass
class Tally:
    rows: Counter[str] = field(default_factory=Counter)
    traces: Counter[str] = field(default_factory=Counter)
    risk_groups: Counter[str] = field(default_factory=Counter)
    tokens: int = 0
    removed_tokens: int = 0
    past_calibration: int = 0
    with_string: int = 0
    answer_first: int = 0
    given: int = 0
    multiple_choice: int = 0
    """The number of multiple-choice rows among those that either answer-first rule flags."""
    lengths_before: list[int] = field(default_factory=lambda: [0] * (len(LENGTH_EDGES) - 1))
    lengths_after: list[int] = field(default_factory=lambda: [0] * (len(LENGTH_EDGES) - 1))

    @classmethod
    def of(cls, records: Iterable[Record]) -> "Tally":
        tally = cls()
        for record in records:
            tally.add(record)
        return tally

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Tally":
        return cls(**{**stored, **{name: Counter(stored.get(name, ())) for name in _COUNTERS}})

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), **{name: dict(getattr(self, name)) for name in _COUNTERS}}

    def __add__(self, other: "Tally") -> "Tally":
        def total(ours: Any, theirs: Any) -> Any:
            return list(map(add, ours, theirs)) if isinstance(ours, list) else ours + theirs

        return Tally(**{name: total(value, getattr(other, name)) for name, value in vars(self).items()})

    def add(self, record: Record) -> None:
        self.rows[record["status"]] += 1
        self.traces.update(trace["status"] for trace in record["traces"])
        self.risk_groups.update(record["risk_groups"])
        self.tokens += record["tokens"]
        self.removed_tokens += record["removed_tokens"]
        self.past_calibration += record["past_calibration"]
        self.with_string += any(not math.isnan(trace["afr_position"]) for trace in record["traces"])
        self.answer_first += record["answer_first"]
        self.given += record["given"]
        self.multiple_choice += record["multiple_choice"] and (record["given"] or record["answer_first"])
        if record["tokens"]:
            self.lengths_before[_bin(record["tokens"])] += 1
            self.lengths_after[_bin(record["tokens"] - record["removed_tokens"])] += 1

    @property
    def saved(self) -> float:
        return self.removed_tokens / max(1, self.tokens)

    def summary(self, risks: GroupRisks | None = None) -> str:
        statuses = ", ".join(f"{count:,} {status}" for status, count in self.rows.most_common())
        groups = describe_groups(risks or {}, self.risk_groups)
        return (
            f"{self.rows.total():,} rows: {statuses}. "
            f"Removed {self.removed_tokens:,} of {self.tokens:,} reasoning tokens ({self.saved:.1%}).\n"
            f"Answer first: {self.given:,} rows state their answer before deriving it. The published substring rule "
            f"flags {self.answer_first:,} of the {self.with_string:,} in which the answer's string occurs."
            + "\n  ".join(["\nMeasured risk, by kind of trace:", *groups] if groups else [])
        )

    def warnings(self) -> list[str]:
        notes = []
        if self.past_calibration:
            notes.append(
                f"{self.past_calibration:,} rows hold a trace longer than any that the cutter was calibrated on. "
                "They were cut, but the risk is not measured for them."
            )
        if count := self.rows["programming"]:
            notes.append(
                f"{count:,} programming tasks were left alone, since no risk has been measured for them. "
                "To cut them too, give --programming (programming=True)."
            )
        if count := self.traces[Status.RISK_UNMEASURED.value]:
            notes.append(
                f"{count:,} traces were left alone, since the cutter has too few labelled traces like them to support "
                "this risk. Give a higher risk, or calibrate on such traces with `hcc train --recalibrate`."
            )
        if self.multiple_choice:
            notes.append(
                f"{self.multiple_choice:,} of the rows that either answer-first rule flags are multiple choice. The "
                "paper found no harm there, so excising or dropping them may gain nothing."
            )
        if count := self.traces[Status.UNKNOWN_MARKUP.value]:
            notes.append(
                f"{count:,} traces were left whole because they hold tags, control tokens or JSON that a cut could "
                "damage. If that markup separates reasoning from reply, replace it with <think> and </think>."
            )
        if self.rows[Status.NO_REASONING.value] and self.rows.keys() <= {Status.NO_REASONING.value, *UNREADABLE}:
            notes.append(
                "No row holds a chain of thought, so nothing was cut. Replies and ordinary worked solutions stay "
                "whole. If a column holds reasoning without tags, name it with --reasoning-column."
            )
        if self.rows and self.rows.keys() <= UNREADABLE:
            notes.append("No row holds a question and a trace as text, so nothing was cut.")
        if self.rows and set(self.rows) == {"not_selected"}:
            notes.append("No row has the values that were selected, so nothing was cut. Check their spelling.")
        return notes


def _bin(tokens: int) -> int:
    return bisect_right(LENGTH_EDGES, tokens, 1, len(LENGTH_EDGES) - 1) - 1
