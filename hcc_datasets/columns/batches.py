"""Convert batches from `Dataset.map` or Ray Data into rows, and results back into the form that each expects."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
import pyarrow as pa
from datasets import Features

import hcc_datasets
from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.arrow import table_rows, to_array
from hcc_datasets.layouts.chats import is_turn
from hcc_datasets.rows import Row, is_list

Batch: TypeAlias = Mapping[str, Any] | pa.Table


def rank_in(extras: Sequence[object]) -> int | None:
    """Return the rank among the extra arguments from `map`, which may be a list of indices, a rank, or both."""
    return next((extra for extra in extras if isinstance(extra, int)), None)


def to_rows(batch: Batch) -> list[Row]:
    if isinstance(batch, pa.Table):
        return table_rows(batch)
    if _is_frame(batch):
        return cast(Any, batch).to_dict("records")
    if not isinstance(batch, Mapping):
        raise HCCError(
            f"Expected a batch of columns from ds.map(..., batched=True), not a {type(batch).__name__}. To cut one "
            "trace or a list of them, call hcc_datasets.cut(question, response) or cut(messages)."
        )
    columns = {name: batch[name] for name in batch}
    lengths = {len(values) if is_list(values) or _is_tensor(values) else None for values in columns.values()}
    are_equal_lists = None not in lengths and len(lengths) <= 1
    # A single row whose columns all hold chats also looks like lists of equal length.
    if not are_equal_lists or all(_is_chat(values) for values in columns.values()):
        raise HCCError(
            "Got one row where a batch was expected. Pass batched=True, as in ds.map(hcc_cut, batched=True)."
        )
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def with_columns(batch: Batch, columns: Mapping[str, Sequence[Any]], features: Features) -> Any:
    """Return the new columns in the form that the caller expects.

    `Dataset.map` keeps the existing columns by itself. For Arrow tables and Ray Data they must be returned too.
    """
    if _is_frame(batch):
        return cast(Any, batch).assign(**columns)
    if not isinstance(batch, pa.Table):
        return {**batch, **{name: _objects(values) for name, values in columns.items()}} if _in_ray() else columns
    for name, values in columns.items():
        if name in batch.column_names:
            field = features.arrow_schema.field(name) if name in features else batch.field(name)
            batch = batch.set_column(batch.column_names.index(name), field, to_array(values, field.type))
        else:
            batch = batch.append_column(name, to_array(values, features.arrow_schema.field(name).type))
    return batch


def _is_frame(batch: object) -> bool:
    return hasattr(batch, "iloc") and getattr(batch, "ndim", 0) == 2


def _is_chat(values: Any) -> bool:
    return len(values) > 0 and is_turn(values[0])


def _is_tensor(value: object) -> bool:
    return getattr(value, "ndim", 0) > 0


def _in_ray() -> bool:
    ray = sys.modules.get("ray")
    return bool(ray and ray.is_initialized() and ray.get_runtime_context().worker.mode == ray.WORKER_MODE)


def _objects(values: Sequence[Any]) -> np.ndarray:
    """Return an object array. Ray would stack arrays of equal length into a tensor whose shape varies by batch."""
    return np.fromiter((value.tolist() if isinstance(value, np.ndarray) else value for value in values), object)


class Versioned:
    def __getstate__(self) -> dict[str, Any]:
        """Add the package version to the state that `map` hashes, so that different versions do not share a cache."""
        return {**self.__dict__, "version": hcc_datasets.__version__}
