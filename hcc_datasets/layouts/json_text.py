"""Find the strings inside JSON text, so that a trace can be cut there without rewriting anything else."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from hcc_datasets.rows import Address, strings
from hcc_datasets.traces.spans import Span

# One string of a JSON text, and the colon after it if it is a key: '"role":'
_STRING = re.compile(r'"([^"\\]*(?:\\.[^"\\]*)*)"(\s*:)?', re.S)
# One character that is written as an escape: "\n", "\u00e9", or the two halves of an emoji
_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\w{4}|\\.", re.S)


class JsonString(NamedTuple):
    address: Address
    start: int
    """Where `raw` starts in the JSON text."""
    raw: str
    value: str


def json_strings(text: str) -> Iterator[JsonString]:
    """Yield the string values of valid JSON text, in order."""
    values = [match for match in _STRING.finditer(text) if not match[2]]
    for match, (address, value) in zip(values, strings(json.loads(text, object_pairs_hook=_Pairs)), strict=True):
        yield JsonString(address, match.start(1), match[1], value)


def as_escaped(spans: Sequence[Span], raw: str) -> list[Span]:
    """Convert spans of a string's value to spans of `raw`, which is that string as JSON writes it."""
    if not spans:
        return []
    places, extra = [], [0]
    for escape in _ESCAPE.finditer(raw):
        places.append(escape.start() - extra[-1])
        extra.append(extra[-1] + len(escape[0]) - 1)
    return [Span(*(edge + extra[bisect_left(places, edge)] for edge in span)) for span in spans]


class _Pairs(dict[str, Any]):
    """An object that lists a repeated key every time, so that its strings stay in step with those of the text."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self._pairs = pairs

    def items(self) -> Any:
        last = {key: index for index, (key, _) in enumerate(self._pairs)}
        return [
            (key if last[key] == index else f"{key} {index}", value) for index, (key, value) in enumerate(self._pairs)
        ]
