"""Rows of a dataset, the values in them, and the addresses of those values, such as `messages[1].content`."""

import math
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from hcc_datasets.errors import HCCError

Address = tuple[str | int, ...]
Row = Mapping[str, Any]
BATCH_ROWS = 250
BATCH_BYTES = 2**21
_SAMPLE_BATCHES = 4


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def spell(path: Address) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]


def strings(value: Any, path: Address = ()) -> Iterator[tuple[Address, str]]:
    """Yield every string in `value`, at any depth, with its address."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, Mapping) or is_list(value):
        for step, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from strings(item, (*path, step))


def replaced(value: Any, path: Address, new: object) -> Any:
    """Return a copy of `value` with `new` at `path`. Only the containers along the path are copied."""
    if not path:
        return new
    copy: Any = dict(value) if isinstance(value, Mapping) else list(value)
    copy[path[0]] = replaced(copy[path[0]], path[1:], new)
    return tuple(copy) if isinstance(value, tuple) else copy


def is_text(value: object) -> bool:
    """Whether `value` is a string that can be stored. Broken JSON can leave half of a surrogate pair in one."""
    try:
        return isinstance(value, str) and (value.isascii() or bool(value.encode()))
    except UnicodeEncodeError:
        return False


def as_text(value: Any) -> str:
    """Return a value as stripped text, or "" if it is neither text nor a number.

    A list of one item is unwrapped. Whole numbers lose their ".0", since AMC stores the answer 27 as 27.0.
    """
    if is_list(value) and len(value) == 1:
        return as_text(value[0])
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{Decimal(str(value)):f}".removesuffix(".0")
    if isinstance(value, Real):
        return str(value).removesuffix(".0")
    return str(value).strip() if is_text(value) else ""


def cell(row: Row, column: str) -> object:
    if column not in row:
        raise HCCError(f"There is no column {column!r}. Name one of: {', '.join(row)}.")
    return row[column]


def batched(rows: Iterable[Row], size: int = BATCH_ROWS) -> Iterator[list[Row]]:
    """Yield batches of at most `size` rows. A batch also ends once it holds `BATCH_BYTES` of text."""
    batch: list[Row] = []
    held = 0
    for row in rows:
        batch.append(row)
        held += size_of(row)
        if len(batch) == size or held >= BATCH_BYTES:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def size_of(value: Any) -> int:
    """Return roughly how many bytes a value holds."""
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, dict | list):
        return sum(map(size_of, value.values() if isinstance(value, dict) else value))
    return 8


def first_rows(rows: Iterable[Row]) -> list[Row]:
    """Return enough of the first rows to detect a layout from, within a bound on their size."""
    return [row for batch in islice(batched(rows), _SAMPLE_BATCHES) for row in batch]
