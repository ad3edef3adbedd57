"""`--only COLUMN=VALUE`: which rows are cut."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hcc_datasets.errors import HCCError
from hcc_datasets.traces.paths import Row, is_list


@dataclass(frozen=True)
class Selection:
    """A row is selected if each column holds one of its values. Values are compared as they would be typed."""

    values: dict[str, list[str]]

    @classmethod
    def of(cls, only: Mapping[str, Any] | Sequence[str] | None) -> "Selection":
        """`only` maps columns to a value or a list of values, or holds `COLUMN=VALUE` strings."""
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
        raise HCCError(f"The column {name!r} holds several values a row. Select rows by a column that holds one.")
    return value


def _matches(value: object, wanted: list[str]) -> bool:
    text = str(value)
    if isinstance(value, str):
        return text in wanted
    spellings = {text.lower(), text.removesuffix(".0"), "null" if value is None else text}
    return any(each.lower() in spellings for each in wanted)
