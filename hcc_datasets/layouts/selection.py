"""Choose the rows to cut: those that `--only COLUMN=VALUE` selects, and by default no programming tasks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hcc_datasets.errors import HCCError
from hcc_datasets.rows import Row, is_list
from hcc_datasets.traces.answers.marked import last_box
from hcc_datasets.traces.trace import Trace

_LABEL_COLUMNS = ("domain", "category", "cot_type", "task", "task_type", "ability")
_LABELS = ("code", "coding", "programming")
# The start of a fenced code block that names a language or opens with code, such as "```python\n" or "```\ndef".
_PROGRAM = re.compile(
    r"```[ ]?(?:python3?|py|c|c\+\+|cpp|c\#|csharp|java|javascript|js|typescript|ts|go|rust|ruby|kotlin|php|sql|bash)\s"
    r"|```\s{1,9}(?:def|class|import|from|\#include|function|public|package)\b",
    re.I,
)


@dataclass(frozen=True)
class Selection:
    """Selects the rows in which every named column has one of its listed values. Values are compared as text."""

    values: dict[str, list[str]]

    @classmethod
    def of(cls, only: Mapping[str, Any] | Sequence[str] | None) -> "Selection":
        """Build from a mapping of columns to a value or a list of values, or from `COLUMN=VALUE` strings."""
        values: dict[str, list[str]] = {}
        if isinstance(only, Mapping):
            values = {name: list(map(str, each if is_list(each) else [each])) for name, each in only.items()}
        else:
            for condition in [only] if isinstance(only, str) else only or ():
                name, equals, value = condition.partition("=")
                if not name or not equals:
                    raise HCCError(f"Rows are chosen by COLUMN=VALUE, such as domain=math, not {condition!r}.")
                values.setdefault(name, []).append(value)
        return cls({name: sorted(values[name]) for name in sorted(values)})

    def has(self, row: Row) -> bool:
        return all(_matches(_cell(row, name), wanted) for name, wanted in self.values.items())

    def check(self, row: Row) -> None:
        for name in self.values:
            _cell(row, name)


def _cell(row: Row, name: str) -> object:
    found = [name] if name in row else [column for column in row if column.lower() == name.lower()]
    if len(found) != 1:
        raise HCCError(f"There is no column {name!r} to select rows by. Name one of: {', '.join(row)}.")
    if is_list(value := row[found[0]]) or isinstance(value, Mapping):
        raise HCCError(f"The column {name!r} holds several values per row. Select by a column of single values.")
    return value


def _matches(value: object, wanted: list[str]) -> bool:
    text = str(value)
    if isinstance(value, str):
        return text in wanted
    spellings = {text.lower(), text.removesuffix(".0"), "null" if value is None else text}
    return any(each.lower() in spellings for each in wanted)


def is_programming(row: Row, trace: Trace) -> bool:
    """Return whether the row is labelled as programming, or its reply has a code block and no boxed answer.

    The check for a box keeps mathematics that uses code from counting as programming.
    """
    labels = (row[name] for name in row if name.lower() in _LABEL_COLUMNS)
    if any(isinstance(label, str) and label.lower() in _LABELS for label in labels):
        return True
    return replies_with_a_program(trace)


def replies_with_a_program(trace: Trace) -> bool:
    return bool(_PROGRAM.search(trace.reply)) and not last_box(trace.reply)
