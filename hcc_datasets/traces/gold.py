"""Find a row's gold answer and reference solution, where it has them. No cut depends on either."""

import ast
import json
import math
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

from hcc_datasets.errors import HCCError
from hcc_datasets.traces.answers import last_box
from hcc_datasets.traces.layouts import Layout
from hcc_datasets.traces.paths import Row, is_list, strings
from hcc_datasets.traces.trace import LONGEST_ANSWER, is_text

GOLDS = ("gold", "expected_answer", "final_answer", "ground_truth", "reference_answer", "answer")
SOLUTIONS = ("ground_truth_solution", "solution")
PROGRAMS = ("reference_solution", "canonical_solution", "ground_truth_solution", "code")
_NESTED = ("expected_answer", "reference_answer", "ground_truth")
_LONGEST_METADATA = 100_000
_GSM8K = re.compile(r"#### *(\S.*?)\s*\Z")
_WRAPPED = re.compile(r"\${1,2}([^$]+)\${1,2}|\\\((.+)\\\)|\\text[a-z]*\{([^{}]+)\}", re.S)
_PROGRAM = re.compile(r"^[ \t]*(?:def \w+\(|class \w+|import \w+|#include|function \w+\(|return\b)", re.M)


class Gold(NamedTuple):
    text: str = ""
    column: str = ""


def find_gold(row: Row, layout: Layout | None = None, column: str | None = None) -> Gold:
    """A column that is named, or called `gold`, is taken as it is. From the others, the bare answer."""
    if column:
        return Gold(as_text(cell(row, column)), column)
    for name, text in _usual(row, layout, GOLDS):
        if len(answer := text if name.lower() == "gold" else bare_answer(text)) <= LONGEST_ANSWER:
            return Gold(answer, name)
    for name, text in _nested(row):
        return Gold(bare_answer(text), name)
    for name, text in _usual(row, layout, SOLUTIONS):
        if last_box(text) or _GSM8K.search(text[-LONGEST_ANSWER:]):
            return Gold(bare_answer(text), name)
    return Gold()


def find_solution(row: Row, layout: Layout | None = None) -> str:
    """A reference solution in prose. GSM8K keeps its own in `answer`."""
    found = _usual(row, layout, (*SOLUTIONS, "answer"))
    return next((text for name, text in found if name.lower() in SOLUTIONS or "\n#### " in text), "")


def find_program(row: Row, layout: Layout | None = None, column: str | None = None) -> Gold:
    """The reference solution of a programming task. Not `solution`, which OpenCodeReasoning lifts from the reply."""
    if column:
        return Gold(as_text(cell(row, column)), column)
    for name, text in _usual(row, layout, PROGRAMS + GOLDS):
        if name.lower() in PROGRAMS[:2] or _PROGRAM.search(text):
            return Gold(text, name)
    return Gold()


def bare_answer(text: str) -> str:
    """The answer of a worked solution, without the dollar signs or `\\text` around it."""
    box, marked = last_box(text), _GSM8K.search(text[-LONGEST_ANSWER:])
    text = (box.text if box else marked[1] if marked else text).strip()
    while len(text) <= LONGEST_ANSWER and (match := _WRAPPED.fullmatch(text)) and "\\)" not in (match[2] or ""):
        text = next(filter(None, match.groups())).strip()
    return text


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


def _usual(row: Row, layout: Layout | None, wanted: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Dolphin-R1's `answer` is the reply and LIMO's `solution` the trace, so what the layout reads is passed over."""
    taken = {name for place in layout.places for name in (place.column, place.reply)} if layout else set()
    names = {name.strip().lower(): name for name in row if name not in taken}
    return ((names[key], text) for key in wanted if key in names and (text := as_text(row[names[key]])))


def _nested(row: Row) -> Iterator[tuple[str, str]]:
    for name in row:
        value: Any = _parsed(row[name]) if name.lower() == "metadata" else row[name]
        if isinstance(value, Mapping):
            yield from ((name, text) for key in _NESTED if (text := as_text(value.get(key))))
        elif is_list(value) and len(value) and isinstance(value[0], Mapping):
            yield from ((name, text) for path, text in strings(value) if path[-1] in _NESTED and text.strip())


def _parsed(value: object) -> object:
    """Nemotron's metadata is JSON, and s1K's a Python dict."""
    if isinstance(value, str) and len(value) <= _LONGEST_METADATA and any(key in value for key in _NESTED):
        for parse in (json.loads, ast.literal_eval):
            try:
                return parse(value)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return value
