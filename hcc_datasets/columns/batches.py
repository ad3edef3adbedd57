"""The batches that `Dataset.map` and Ray Data hand over, as rows, and the results in the form that each wants back."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from datasets import Features

from hcc_datasets.errors import HCCError
from hcc_datasets.traces.exchanges import is_turn
from hcc_datasets.traces.paths import Row, is_list

Batch: TypeAlias = Mapping[str, Any] | pa.Table
BATCH_ROWS = 250


def batched(rows: Iterable[Row], size: int = BATCH_ROWS) -> Iterator[list[Row]]:
    rows = iter(rows)
    while batch := list(islice(rows, size)):
        yield batch


def rank_in(extras: Sequence[object]) -> int | None:
    """`map` passes a list of indices, a rank, or both."""
    return next((extra for extra in extras if isinstance(extra, int)), None)


def to_rows(batch: Batch) -> list[Row]:
    if isinstance(batch, pa.Table):
        columns = {field.name: _decode(batch[field.name]) for field in batch.schema}
    elif isinstance(batch, Mapping):
        columns = {name: batch[name] for name in batch}
    else:
        raise HCCError(
            f"Expected a batch of columns, not a {type(batch).__name__}. "
            "Call ds.with_format(None).map(..., batched=True)."
        )
    lengths = {len(values) if is_list(values) or _is_tensor(values) else None for values in columns.values()}
    if None in lengths or len(lengths) > 1 or all(len(values) and is_turn(values[0]) for values in columns.values()):
        raise HCCError(
            "Got one row where a batch was expected. Pass batched=True, as in ds.map(hcc_cut, batched=True)."
        )
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def with_columns(batch: Batch, columns: Mapping[str, Sequence[Any]], features: Features) -> Any:
    """`Dataset.map` keeps the columns that a function does not return. Arrow tables and Ray Data do not."""
    if not isinstance(batch, pa.Table):
        return {**batch, **{name: _objects(values) for name, values in columns.items()}} if _in_ray() else columns
    for name, values in columns.items():
        if name in batch.column_names:
            field = features.arrow_schema.field(name) if name in features else batch.field(name)
            batch = batch.set_column(batch.column_names.index(name), field, to_array(values, field.type))
        else:
            batch = batch.append_column(name, to_array(values, features.arrow_schema.field(name).type))
    return batch


def to_array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Not through datasets, whose Json feature reads the string "025" as a number."""
    if not has_json(kind):
        return pa.array(values, kind)
    encoded = [_at_json(value, kind, lambda part: json.dumps(part, ensure_ascii=False)) for value in values]
    return pa.array(encoded, _storage(kind)).cast(kind)


def has_json(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.JsonType) or any(has_json(kind.field(index).type) for index in range(kind.num_fields))


def _is_tensor(value: object) -> bool:
    return getattr(value, "ndim", 0) > 0


def _decode(column: pa.ChunkedArray) -> list[Any]:
    values = column.to_pylist()
    return [_at_json(value, column.type, json.loads) for value in values] if has_json(column.type) else values


def _at_json(value: Any, kind: pa.DataType, convert: Callable[[Any], Any]) -> Any:
    """`value` with `convert` applied to its parts of the JSON type."""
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


def _in_ray() -> bool:
    ray = sys.modules.get("ray")
    return bool(ray and ray.is_initialized() and ray.get_runtime_context().worker.mode == ray.WORKER_MODE)


def _objects(values: Sequence[Any]) -> np.ndarray:
    """Ray takes arrays of equal length for one tensor, whose shape would then differ between batches."""
    return np.fromiter((value.tolist() if isinstance(value, np.ndarray) else value for value in values), object)
