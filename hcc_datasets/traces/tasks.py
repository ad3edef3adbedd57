"""Tell programming tasks, whose answer is a program, from the problems that a cutter is trained on."""

import re

from hcc_datasets.traces.answers import last_box
from hcc_datasets.traces.paths import Row
from hcc_datasets.traces.trace import Trace

_LABEL_COLUMNS = ("domain", "category", "cot_type", "task", "task_type", "ability")
_LABELS = ("code", "coding", "programming")
_PROGRAM = re.compile(
    r"```[ ]?(?:python3?|py|c|c\+\+|cpp|c\#|csharp|java|javascript|js|typescript|ts|go|rust|ruby|kotlin|php|sql|bash)\s"
    r"|```\s{1,9}(?:def|class|import|from|\#include|function|public|package)\b",
    re.I,
)


def is_programming(row: Row, trace: Trace) -> bool:
    """By the row's own label, or by a reply with a program and no box. Mathematics that uses code ends in a box."""
    labels = (row[name] for name in row if name.lower() in _LABEL_COLUMNS)
    if any(isinstance(label, str) and label.lower() in _LABELS for label in labels):
        return True
    return replies_with_a_program(trace)


def replies_with_a_program(trace: Trace) -> bool:
    return bool(_PROGRAM.search(trace.reply)) and not last_box(trace.reply)
