"""The totals over the records of many rows, and the summary and warnings that are made from them."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import add
from typing import Any

from hcc_datasets.columns.measured_risk import GroupRisks, describe_groups
from hcc_datasets.corpus.fitting import FITS, RESCUED, TOO_LONG
from hcc_datasets.corpus.records import Record
from hcc_datasets.labelling.corrections import BY_CORRECTION, BY_EDITOR
from hcc_datasets.traces.status import UNREADABLE, Status

_COUNTERS = ("rows", "traces", "risk_groups", "fits", "decided_by")
# Histogram edges, with four bins per doubling, from 16 to a million tokens.
LENGTH_EDGES = [round(2 ** (step / 4)) for step in range(16, 81)]


@dataclass
class Tally:
    rows: Counter[str] = field(default_factory=Counter)
    traces: Counter[str] = field(default_factory=Counter)
    risk_groups: Counter[str] = field(default_factory=Counter)
    fits: Counter[str] = field(default_factory=Counter)
    """With --max-length, the rows that fit as they are, those that were rescued and those that stay too long."""
    decided_by: Counter[str] = field(default_factory=Counter)
    """The rows in which a correction or the editor decided a cut."""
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
        self.fits.update(filter(None, [record["fit"]]))
        self.decided_by.update({trace["decided_by"] for trace in record["traces"] if trace["label"]} - {""})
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
            + "".join(f"{line}\n" for line in self.details())
            + f"Answer first: {self.given:,} rows state their answer before deriving it. The published substring rule "
            f"flags {self.answer_first:,} of the {self.with_string:,} in which the answer's string occurs."
            + "\n  ".join(["\nMeasured risk, by kind of trace:", *groups] if groups else [])
        )

    def details(self) -> list[str]:
        """Return a sentence on each of --max-length, --corrections and the editor, if it was used."""
        lines = []
        if self.fits:
            lines.append(
                f"Context: {self.fits[FITS]:,} rows fit as they were, {self.fits[RESCUED]:,} were cut to fit, and "
                f"{self.fits[TOO_LONG]:,} are too long even after the deepest safe cut."
            )
        for by, who in ((BY_CORRECTION, "Corrections"), (BY_EDITOR, "The editor")):
            if self.decided_by[by]:
                lines.append(f"{who} decided {self.decided_by[by]:,} rows. The cutter's risk does not cover those.")
        return lines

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
