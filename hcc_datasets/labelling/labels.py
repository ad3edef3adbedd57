"""Read label files: JSON Lines of traces, each with the offset at which its reasoning should end."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.column_names import replies_to
from hcc_datasets.layouts.detection import Columns
from hcc_datasets.layouts.examples import counted
from hcc_datasets.sources.files import DataFile
from hcc_datasets.traces.delimiters import is_tagged
from hcc_datasets.traces.status import Status
from hcc_datasets.traces.trace import Trace, parse_trace

FORMAT_VERSION = 1
LABELS, EDITOR_FOLDER = "labels.jsonl", "editor"


@dataclass(frozen=True)
class LabelledTrace:
    """A trace with its label. The kept reasoning should end at `cut_end`; a cut before `earliest_end` is too early."""

    trace: Trace
    problem: str
    earliest_end: int
    cut_end: int
    fields: dict[str, Any] = field(default_factory=dict)
    """The row's other fields, such as its generator."""
    where: str = field(default="", compare=False)
    """Its place in its file, such as "line 3"."""

    @property
    def is_open_ended(self) -> bool:
        """Return whether the request has no single answer to settle on, in which case every cut is wrong."""
        return self.fields.get("open_ended") is True or self.fields.get("group") == "open"

    @property
    def calibrates(self) -> bool:
        """Return False if the label is good enough for training but not for calibrating the risk."""
        return self.fields.get("calibrates") is not False and self.is_random

    @property
    def is_random(self) -> bool:
        """Return False for a trace that was labelled because the cutter was unsure of it. Those measure no risk."""
        return self.fields.get("queue") != "unsure"

    @property
    def labeller(self) -> str:
        return (
            f"the model {self.fields['editor']}"
            if self.fields.get("editor")
            else str(self.fields.get("labeller") or "the corpus owner")
        )

    @property
    def last_kept(self) -> int:
        """Return the index of the last sentence to keep, which is the last one that starts before `cut_end`."""
        return max(0, bisect_left([sentence.start for sentence in self.trace.sentences], self.cut_end) - 1)


def read_labels(paths: Sequence[Path]) -> tuple[list[LabelledTrace], Counter[str]]:
    """Return the usable rows, and a count by status of the rows skipped because their trace cannot be cut."""
    rows: list[LabelledTrace] = []
    skipped: Counter[str] = Counter()
    for path in map(_label_file, paths):
        parsed = list(labels_in(path))
        unusable = Counter(row.value for row in parsed if isinstance(row, Status))
        if unusable.total() == len(parsed):
            raise HCCError(
                f"{path} holds no trace that can be cut ({counted(unusable) or 'it is empty'}). Give a file of "
                "finished, labelled traces."
            )
        rows += [row for row in parsed if not isinstance(row, Status)]
        skipped += unusable
    return rows, skipped


def labels_in(path: Path) -> Iterator[LabelledTrace | Status]:
    return (_parse_row(stored, where) for where, stored in DataFile(str(path), str(path)).json_rows())


def _label_file(path: Path) -> Path:
    """A folder is an output of `hcc label`, or of `hcc audit` or `hcc clean` with an editor."""
    if not path.is_dir():
        return path
    return path / EDITOR_FOLDER / LABELS if (path / EDITOR_FOLDER).is_dir() else path / LABELS


def _trace_of(row: dict[str, Any], where: str) -> tuple[Trace | Status, set[object]]:
    """Return the row's main trace, in whichever layout, and the columns that hold it."""
    is_plain = "question" in row and isinstance(row.get("response"), str)
    if is_plain and (is_tagged(row["response"]) or not any(map(replies_to, row))):
        return parse_trace(row["question"], row["response"]), {"question", "response"}
    try:
        layout = Columns().detect([row])
    except HCCError:
        raise HCCError(f"{where} has no question and trace. Each row needs question and response, or a chat.") from None
    exchange = layout.main(row)
    return exchange.read(), {*layout.questions, *exchange.path[:1]}


def _parse_row(row: dict[str, Any], where: str) -> LabelledTrace | Status:
    row = {key.lower(): value for key, value in row.items()}
    if (version := row.get("format_version", FORMAT_VERSION)) not in range(1, FORMAT_VERSION + 1):
        raise HCCError(f"{where} is in label format {version!r}, which this hcc-datasets does not know. Upgrade it.")
    if "cut_end" not in row:
        raise HCCError(f"{where} has no cut_end. Each row needs a question, a trace and cut_end.")
    trace, columns = _trace_of(row, where)
    if isinstance(trace, Status):
        return trace
    cut_end = _offset(row, "cut_end", trace, where)
    earliest_end = cut_end if row.get("earliest_end") is None else _offset(row, "earliest_end", trace, where)
    if earliest_end > cut_end:
        raise HCCError(f"{where} has earliest_end {earliest_end} after cut_end {cut_end}. Swap or correct them.")
    problem = trace.question if row.get("problem_id") is None else str(row["problem_id"])
    others = {key: value for key, value in row.items() if key not in columns}
    return LabelledTrace(trace, problem, earliest_end, cut_end, others, where.rpartition(", ")[2])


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
