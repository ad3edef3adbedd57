"""Read label files: JSON Lines of traces, each with the offset at which its reasoning should end."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hcc_datasets.errors import HCCError
from hcc_datasets.sources.files import DataFile
from hcc_datasets.traces.status import Status
from hcc_datasets.traces.trace import Trace, parse_trace

FORMAT_VERSION = 1
LABELS = "labels.jsonl"


@dataclass(frozen=True)
class LabelledTrace:
    """A trace with its label. The kept reasoning should end at `cut_end`; a cut before `earliest_end` is too early."""

    trace: Trace
    problem: str
    earliest_end: int
    cut_end: int
    fields: dict[str, Any] = field(default_factory=dict)
    """The row's other fields, such as its generator."""

    @property
    def is_open_ended(self) -> bool:
        """Return whether the request has no single answer to settle on, in which case every cut is wrong."""
        return self.fields.get("open_ended") is True or self.fields.get("group") == "open"

    @property
    def calibrates(self) -> bool:
        """Return False if the label is good enough for training but not for calibrating the risk."""
        return self.fields.get("calibrates") is not False

    @property
    def last_kept(self) -> int:
        """Return the index of the last sentence to keep, which is the last one that starts before `cut_end`."""
        return max(0, bisect_left([sentence.start for sentence in self.trace.sentences], self.cut_end) - 1)


def read_labels(paths: Sequence[Path]) -> tuple[list[LabelledTrace], Counter[str]]:
    """Return the usable rows, and a count by status of the rows skipped because their trace cannot be cut."""
    rows: list[LabelledTrace] = []
    skipped: Counter[str] = Counter()
    for path in (path / LABELS if path.is_dir() else path for path in paths):
        before = len(rows)
        for where, stored in DataFile(str(path), str(path)).json_rows():
            row = _parse_row(stored, where)
            if isinstance(row, Status):
                skipped[row.value] += 1
            else:
                rows.append(row)
        if len(rows) == before:
            found = ", ".join(f"{count} {status}" for status, count in skipped.items()) or "it is empty"
            raise HCCError(
                f"{path} holds no trace that can be cut ({found}). Give a file of finished, labelled traces."
            )
    return rows, skipped


def _parse_row(row: dict[str, Any], where: str) -> LabelledTrace | Status:
    row = {key.lower(): value for key, value in row.items()}
    if (version := row.get("format_version", FORMAT_VERSION)) not in range(1, FORMAT_VERSION + 1):
        raise HCCError(f"{where} is in label format {version!r}, which this hcc-datasets does not know. Upgrade it.")
    if missing := [key for key in ("question", "response", "cut_end") if key not in row]:
        raise HCCError(f"{where} has no {', '.join(missing)}. Each row needs question, response and cut_end.")
    trace = parse_trace(row["question"], row["response"])
    if isinstance(trace, Status):
        return trace
    cut_end = _offset(row, "cut_end", trace, where)
    earliest_end = cut_end if row.get("earliest_end") is None else _offset(row, "earliest_end", trace, where)
    if earliest_end > cut_end:
        raise HCCError(f"{where} has earliest_end {earliest_end} after cut_end {cut_end}. Swap or correct them.")
    problem = trace.question if row.get("problem_id") is None else str(row["problem_id"])
    others = {key: value for key, value in row.items() if key not in ("question", "response")}
    return LabelledTrace(trace, problem, earliest_end, cut_end, others)


def _offset(row: dict[str, Any], key: str, trace: Trace, where: str) -> int:
    """Return `row[key]` as a checked character offset into the response. -1 means "keep all of the reasoning"."""
    value, end = row[key], trace.sentences[-1].end
    if value == -1:
        return end
    # Testing against a range accepts 7.0, which pandas writes for 7, and rejects 7.5 and "7".
    if isinstance(value, bool) or value not in range(trace.sentences[0].start + 1, len(trace.response) + 1):
        raise HCCError(
            f"{where} has {key} {value!r}, which is no offset into its reasoning (characters "
            f"{trace.sentences[0].start} to {end} of response). Give such a number, or -1 to keep everything."
        )
    return min(int(value), end)
