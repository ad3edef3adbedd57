"""Rows of a dataset, the values in them, and the addresses of those values, such as `messages[1].content`."""

import math
import re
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
_SURROGATE = re.compile("[\ud800-\udfff]")


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def spell(path: Address) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]


def strings(value: Any, path: Address = ()) -> Iterator[tuple[Address, str]]:
    """Every string in `value`, at any depth."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, Mapping) or is_list(value):
        for step, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from strings(item, (*path, step))


def replaced(value: Any, path: Address, new: object) -> Any:
    """`value` with `new` at `path`. The containers on the way are copied, so the original stays as it was."""
    if not path:
        return new
    copy: Any = dict(value) if isinstance(value, Mapping) else list(value)
    copy[path[0]] = replaced(copy[path[0]], path[1:], new)
    return tuple(copy) if isinstance(value, tuple) else copy


def is_text(value: object) -> bool:
    """Half of a surrogate pair, which broken JSON can leave in a string, is no text: it cannot be stored."""
    return isinstance(value, str) and not _SURROGATE.search(value)


def as_text(value: Any) -> str:
    """Numbers as a person writes them: AMC's gold is stored as 27.0."""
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
    rows = iter(rows)
    while batch := list(islice(rows, size)):
        yield batch
