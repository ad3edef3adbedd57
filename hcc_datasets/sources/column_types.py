"""Infer column types for JSON and CSV rows without changing any value: the answer "025" stays "025"."""

import json
from collections.abc import Callable
from typing import Any

import datasets
import pyarrow as pa

# A column's type (`kind`) is a key of `_TYPES`, a list that holds its items' type, or a dict of its fields' types.
ColumnType = Any
_TYPES = {
    "null": pa.null(),
    "bool": pa.bool_(),
    "int": pa.int64(),
    "long": pa.int64(),
    "float": pa.float64(),
    "string": pa.string(),
    "mixed": pa.string(),
    "json": pa.json_(),
}
# Older versions of datasets cannot open a JSON column. They fill missing keys with nulls, so with them we do too.
CAN_LOAD_JSON = hasattr(datasets, "Json")
_MOST_KEYS = 256
_WIDER = {frozenset(("int", "float")): "float", frozenset(("int", "long")): "long"}


def widen(kind: ColumnType, value: Any, *, is_csv: bool = False) -> ColumnType:
    """Return the narrowest type that can hold both the values of type `kind` and `value`."""
    if value is None or kind == "json":
        return kind
    if isinstance(value, list):
        if kind != "null" and not isinstance(kind, list):
            return "json"
        item = "null" if kind == "null" else kind[0]
        for each in value:
            item = widen(item, each)
        return [item]
    if isinstance(value, dict):
        kind = dict.fromkeys(value, "null") if kind == "null" else kind
        if not CAN_LOAD_JSON and isinstance(kind, dict) and len(keys := dict.fromkeys([*kind, *value])) < _MOST_KEYS:
            kind, value = dict.fromkeys(keys, "null") | kind, keys | value
        # A struct would add the missing keys as nulls, and chat templates test for keys.
        if not value or not isinstance(kind, dict) or kind.keys() != value.keys():
            return "json"
        return {name: widen(inner, value[name]) for name, inner in kind.items()}
    if not isinstance(kind, str):
        return "json"
    own = _scalar_kind(value)
    # In a CSV file, 42 and 42.0 are different texts, so a column with both whole numbers and decimals stays text.
    if is_csv and "float" in (kind, own) and kind not in ("null", own):
        return "mixed"
    return own if kind in ("null", own) else _WIDER.get(frozenset((kind, own)), "mixed")


def arrow_type(kind: ColumnType) -> pa.DataType:
    if isinstance(kind, list):
        return pa.list_(arrow_type(kind[0]))
    if isinstance(kind, dict):
        return pa.struct({name: arrow_type(inner) for name, inner in kind.items()})
    return _TYPES[kind]


def conform(value: Any, kind: ColumnType, spell: Callable[[Any], str] = json.dumps) -> Any:
    """Return `value` with numbers and booleans converted to text wherever the column mixes types."""
    if value is None:
        return None
    if isinstance(kind, list):
        return [conform(item, kind[0]) for item in value]
    if isinstance(kind, dict):
        return {name: conform(value.get(name), inner) for name, inner in kind.items()}
    if kind == "json":
        return with_huge_numbers_as_text(value)
    return spell(value) if kind == "mixed" and not isinstance(value, str) else value


def with_huge_numbers_as_text(value: Any) -> Any:
    """`load_dataset` cannot read a JSON value that holds a whole number of more than 64 bits."""
    if isinstance(value, list):
        return list(map(with_huge_numbers_as_text, value))
    if isinstance(value, dict):
        return {key: with_huge_numbers_as_text(item) for key, item in value.items()}
    return str(value) if _scalar_kind(value) == "mixed" else value


def is_mixed(kind: ColumnType) -> bool:
    if isinstance(kind, str):
        return kind == "mixed"
    return any(map(is_mixed, kind.values() if isinstance(kind, dict) else kind))


def read_cell(text: str) -> object:
    """Parse a CSV cell as a number or a boolean if that would be written back as the same text. Empty is None."""
    if text in ("", "True", "False"):
        return {"": None, "True": True, "False": False}[text]
    if len(text) < 25 and text[-1].isdigit():
        for number in (int, float):
            try:
                if str(number(text)) == text:
                    return number(text)
            except ValueError:
                continue
    return text


def _scalar_kind(value: object) -> str:
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, int):
        return "int" if abs(value) <= 2**53 else "long" if abs(value) < 2**63 else "mixed"
    return "float" if isinstance(value, float) else "string"
