"""Find a row's gold (known correct) answer and its reference solution, if it has them. The cutter uses neither."""

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from hcc_datasets.layouts.layout import Layout
from hcc_datasets.rows import Row, as_text, cell, is_list, strings
from hcc_datasets.traces.answers.choices import option_letter
from hcc_datasets.traces.answers.marked import GSM8K_ANSWER, LONGEST_ANSWER, bare_answer, last_box

_SURE_GOLDS = ("gold", "expected_answer", "ground_truth", "reference_answer", "gold_answer", "correct_answer", "gt")
# These may as well hold the answer that a model gave.
UNSURE_GOLDS = ("final_answer", "answer")
GOLDS = (*_SURE_GOLDS, *UNSURE_GOLDS)
SOLUTIONS = ("ground_truth_solution", "solution")
PROGRAMS = ("reference_solution", "canonical_solution", "ground_truth_solution", "code")
_NESTED = ("expected_answer", "reference_answer", "ground_truth")
_VERDICTS = ("true", "false")
_LONGEST_METADATA = 100_000
# A line that starts like source code, such as "def solve(" or "#include".
_PROGRAM = re.compile(r"^[ \t]*(?:def \w+\(|class \w+|import \w+|#include|function \w+\(|return\b)", re.M)


class Gold(NamedTuple):
    text: str = ""
    column: str = ""


def find_gold(row: Row, layout: Layout | None = None, column: str | None = None) -> Gold:
    """Return the row's gold answer and the column that it came from. Both are empty if there is none.

    `column`, or a column called `gold`, is used as it is. From any other column, only the bare answer is extracted.
    """
    if column:
        return Gold(as_text(cell(row, column)), column)
    for name, text in _usual(row, layout, GOLDS):
        if name.strip().lower() == "correct_answer" and _yields_to_answer(row, text):
            continue
        if len(answer := text if name.lower() == "gold" else bare_answer(text)) <= LONGEST_ANSWER:
            return Gold(answer, name)
    for name, text in _nested(row):
        return Gold(bare_answer(text), name)
    for name, text in _usual(row, layout, SOLUTIONS):
        if last_box(text) or GSM8K_ANSWER.search(text[-LONGEST_ANSWER:]):
            return Gold(bare_answer(text), name)
    return Gold()


def find_solution(row: Row, layout: Layout | None = None) -> str:
    """Return the row's worked reference solution, or "" if it has none. GSM8K keeps it in `answer`."""
    found = _usual(row, layout, (*SOLUTIONS, "answer"))
    return next((text for name, text in found if name.lower() in SOLUTIONS or "\n#### " in text), "")


def find_program(row: Row, layout: Layout | None = None, column: str | None = None) -> Gold:
    """Return a programming task's reference code. `solution` is skipped: OpenCodeReasoning copies it from replies."""
    if column:
        return Gold(as_text(cell(row, column)), column)
    for name, text in _usual(row, layout, PROGRAMS + GOLDS):
        if name.lower() in PROGRAMS[:2] or _PROGRAM.search(text):
            return Gold(text, name)
    return Gold()


def _usual(row: Row, layout: Layout | None, wanted: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield the name and text of each `wanted` column that has a value.

    Columns that the layout reads are skipped: Dolphin-R1's `answer` is the reply, and LIMO's `solution` is the trace.
    """
    places = layout.places_in(row) if layout else ()
    taken = {place.column for place in places} | {p.reply for p in places if p.reply and not p.has_own_reply(row)}
    names = {name.strip().lower(): name for name in row if name not in taken}
    return ((names[key], text) for key in wanted if key in names and (text := as_text(row[names[key]])))


def _yields_to_answer(row: Row, correct: str) -> bool:
    """Beside `answer`, `correct_answer` may be a verdict on it, or the text of the option that it names."""
    answer = next((text for _, text in _usual(row, None, UNSURE_GOLDS)), "")
    is_verdict = correct.lower() in _VERDICTS and answer.lower() not in _VERDICTS
    return bool(answer) and (is_verdict or bool(option_letter(answer) and not option_letter(correct)))


def _nested(row: Row) -> Iterator[tuple[str, str]]:
    for name in row:
        value: Any = _parsed(row[name]) if name.lower() == "metadata" else row[name]
        if isinstance(value, Mapping):
            yield from ((name, text) for key in _NESTED if (text := as_text(value.get(key))))
        elif is_list(value) and len(value) and isinstance(value[0], Mapping):
            yield from ((name, text) for path, text in strings(value) if path[-1] in _NESTED and text.strip())


def _parsed(value: object) -> object:
    """Parse metadata that was saved as a string: JSON in Nemotron, and a Python dict in s1K."""
    if isinstance(value, str) and len(value) <= _LONGEST_METADATA and any(key in value for key in _NESTED):
        for parse in (json.loads, ast.literal_eval):
            try:
                return parse(value)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return value


def describe_columns(layout: Layout, rows: Sequence[Row], gold_column: str | None = None) -> str:
    """Say in a sentence which columns are read in `rows`, the gold answers' among them."""
    gold = next(filter(None, (find_gold(row, layout, gold_column).column for row in rows)), None)
    return layout.describe(rows) + (f"; gold answers in {gold}" if gold else "")
