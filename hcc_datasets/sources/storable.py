"""Refuse, before any work starts, the few things that Parquet cannot store or `load_dataset` cannot read back."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.arrow import has_json
from hcc_datasets.rows import is_text
from hcc_datasets.sources.column_types import CAN_LOAD_JSON

# Parquet's readers stop at 100 levels, and each list takes two.
DEEPEST_NESTING = 32


def check_row(row: dict[str, Any], where: str) -> dict[str, Any]:
    """Check a row of a JSON file, a level at a time, so that no depth can overflow the stack."""
    level: list[Any] = [row]
    for _ in range(DEEPEST_NESTING + 1):
        objects = [value for value in level if isinstance(value, dict)]
        for each in objects:
            check_names(list(each), where)
        level = [
            *(value for each in objects for value in each.values()),
            *(item for value in level if isinstance(value, list) for item in value),
        ]
        if not all(is_text(value) for value in level if isinstance(value, str)):
            raise _half_a_pair(where)
        if not (level := [value for value in level if isinstance(value, dict | list)]):
            return row
    raise too_deep(where)


def check_schema(fields: Sequence[pa.Field], where: str, depth: int = 0) -> None:
    if fields and depth > DEEPEST_NESTING:
        raise too_deep(where)
    check_names([field.name for field in fields], where)
    for field in fields:
        check_schema([field.type.field(index) for index in range(field.type.num_fields)], where, depth + 1)


def check_types_load(schema: pa.Schema) -> None:
    for field in schema:
        if has_json(field.type) and not CAN_LOAD_JSON:
            raise HCCError(
                f"The values of the column {field.name!r} differ in shape, and this version of datasets could not "
                "load that back. Upgrade to datasets 4.7 or later, or remove the column."
            )


def check_names(names: list[str], where: str) -> None:
    joined = "".join(names)
    if not is_text(joined):
        raise _half_a_pair(where)
    if "\0" in joined:
        raise HCCError(f"{where} has a NUL character (\\u0000) in the name of a column or key. Rename it.")
    if len(set(names)) < len(names):
        raise HCCError(f"{where} has the column {Counter(names).most_common(1)[0][0]!r} twice. Rename one of them.")


def _half_a_pair(where: str) -> HCCError:
    return HCCError(f"{where} has half of a surrogate pair (such as \\ud83d), which Parquet cannot store. Remove it.")


def too_deep(where: str) -> HCCError:
    return HCCError(
        f"{where} nests lists and objects more than {DEEPEST_NESTING} levels deep, which is the limit. Remove that "
        "column, or store it as a JSON string."
    )
