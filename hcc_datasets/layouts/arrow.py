"""Convert between Arrow columns and Python values, without changing the values in JSON columns."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from hcc_datasets.rows import Row


def table_rows(table: pa.Table) -> list[Row]:
    columns = [_decode(column) for column in table.columns]
    return [dict(zip(table.column_names, values, strict=True)) for values in zip(*columns, strict=True)]


def to_array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Return `values` as an Arrow array. It bypasses datasets, whose Json feature reads "025" as a number."""
    if not has_json(kind):
        return pa.array(values, kind)
    encoded = [_at_json(value, kind, lambda part: json.dumps(part, ensure_ascii=False)) for value in values]
    return pa.array(encoded, _storage(kind)).cast(kind)


def has_json(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.JsonType) or any(has_json(kind.field(index).type) for index in range(kind.num_fields))


def _decode(column: pa.ChunkedArray) -> list[Any]:
    values = column.to_pylist()
    return [_at_json(value, column.type, json.loads) for value in values] if has_json(column.type) else values


def _at_json(value: Any, kind: pa.DataType, convert: Callable[[Any], Any]) -> Any:
    """Return `value` with `convert` applied to each part of it that has the JSON type."""
    if value is None or not has_json(kind):
        return value
    if isinstance(kind, pa.JsonType):
        return convert(value)
    if pa.types.is_struct(kind):
        return {field.name: _at_json(value.get(field.name), field.type, convert) for field in kind}
    return [_at_json(item, kind.value_type, convert) for item in value]


def _storage(kind: pa.DataType) -> pa.DataType:
    if not has_json(kind):
        return kind
    if isinstance(kind, pa.JsonType):
        return kind.storage_type
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_storage(field.type)) for field in kind])
    return pa.list_(_storage(kind.value_type))
