"""Addresses of values inside a row, such as `messages[1].content`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

Path = tuple[str | int, ...]
Row = Mapping[str, Any]


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def spell(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]


def strings(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Every string in `value`, at any depth."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, Mapping) or is_list(value):
        for step, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from strings(item, (*path, step))


def replaced(value: Any, path: Path, new: object) -> Any:
    """`value` with `new` at `path`. The containers on the way are copied, so the original stays as it was."""
    if not path:
        return new
    copy: Any = dict(value) if isinstance(value, Mapping) else list(value)
    copy[path[0]] = replaced(copy[path[0]], path[1:], new)
    return tuple(copy) if isinstance(value, tuple) else copy
