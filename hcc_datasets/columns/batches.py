"""The batches that `Dataset.map` and Ray Data hand over, as rows, and the results in the form that each wants back."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from datasets import Features

import hcc_datasets
from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.arrow import table_rows, to_array
from hcc_datasets.layouts.exchanges import is_turn
from hcc_datasets.rows import Row, is_list

Batch: TypeAlias = Mapping[str, Any] | pa.Table


def rank_in(extras: Sequence[object]) -> int | None:
    """`map` passes a list of indices, a rank, or both."""
    return next((extra for extra in extras if isinstance(extra, int)), None)


def to_rows(batch: Batch) -> list[Row]:
    if isinstance(batch, pa.Table):
        return table_rows(batch)
    if not isinstance(batch, Mapping):
        raise HCCError(
            f"Expected a batch of columns, not a {type(batch).__name__}. "
            "Call ds.with_format(None).map(..., batched=True)."
        )
    columns = {name: batch[name] for name in batch}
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


def _is_tensor(value: object) -> bool:
    return getattr(value, "ndim", 0) > 0


def _in_ray() -> bool:
    ray = sys.modules.get("ray")
    return bool(ray and ray.is_initialized() and ray.get_runtime_context().worker.mode == ray.WORKER_MODE)


def _objects(values: Sequence[Any]) -> np.ndarray:
    """Ray takes arrays of equal length for one tensor, whose shape would then differ between batches."""
    return np.fromiter((value.tolist() if isinstance(value, np.ndarray) else value for value in values), object)


class Versioned:
    def __getstate__(self) -> dict[str, Any]:
        """`map` hashes this to find its cache, which another version of the package must not share."""
        return {**self.__dict__, "version": hcc_datasets.__version__}
