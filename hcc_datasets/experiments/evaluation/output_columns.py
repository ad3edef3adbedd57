"""Decide which column of a predictions file holds the model's outputs. Such files often hold references too."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.chats import is_chat, is_serialised, parse_json
from hcc_datasets.layouts.column_names import PREDICTIONS, find_columns, replies_to, unnumbered
from hcc_datasets.layouts.detection import Columns
from hcc_datasets.layouts.gold import UNSURE_GOLDS, find_gold
from hcc_datasets.layouts.layout import Layout
from hcc_datasets.rows import Row, as_text, is_list, strings
from hcc_datasets.traces.answers.marked import LONGEST_ANSWER, bare_answer
from hcc_datasets.traces.answers.spelling import is_mentioned

# A column whose texts are all shorter than this may hold only the answers that were extracted from the outputs.
_SHORTEST_OUTPUT = 100
_OUTPUTS = (*PREDICTIONS, "responses?", "completions?", "outputs?")
# Names that some tools give to the gold answer, and others to something else, such as a verdict.
_POSSIBLE_GOLDS = ("labels?", "targets?", "references?", "expected_output")
# One string in Python's notation: 'It\'s'
_LITERAL = r"""(?:'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*")"""
# NumPy prints a list of them without commas, which Python would read as one string: "['a' 'b']"
_LIST_OF_LITERALS = re.compile(rf"\[(?:{_LITERAL}[\s,]*)+\]")


def with_lists_of_samples(rows: Sequence[Row]) -> Sequence[Row]:
    """Undo two ways of saving a list of samples: printed, as in a CSV file, and nested, as lm-eval does."""
    names = find_columns(list(rows[0]), *_OUTPUTS)
    return [{**row, **{name: _as_samples(row[name]) for name in names}} for row in rows]


def with_outputs_named(rows: Sequence[Row], columns: Columns) -> Columns:
    """Prefer a column that is named as a model's outputs to one such as `output`, which may hold the references."""
    names = [name for name in rows[0] if name not in (columns.gold, columns.question)]
    found = [name for name in find_columns(names, *PREDICTIONS) if _longest(rows, name)]
    if not found or columns.responses or columns.reasoning or find_columns(names, "responses?"):
        return columns
    best = max(found, key=lambda name: _longest(rows, name))
    if any(best in find_columns(names, *replies_to(name)) for name in names):
        return columns
    with suppress(HCCError):
        if _holds_outputs(rows, columns.detect(rows, needs_question=False), best, columns.gold):
            return columns
    return replace(columns, responses=tuple(name for name in names if unnumbered(name) == unnumbered(best)))


def doubts_about(rows: Sequence[Row], layout: Layout, columns: Columns) -> list[str]:
    """Name the columns that were not read, and could be the outputs or the gold answers."""
    read: set[object] = {each.path[0] for row in rows for each in layout.samples(row) if each.path}
    read |= {columns.gold, *(place.reply for place in layout.places)}
    unread, doubts = [name for name in rows[0] if name not in read], []
    if outputs := [name for name in find_columns(unread, *_OUTPUTS) if _longest(rows, name)]:
        doubts.append(f"To grade {outputs[0]} instead, pass --response-column {outputs[0]}")
    is_unsure = all(find_gold(row, layout).column.lower() in ("", *UNSURE_GOLDS) for row in rows)
    if is_unsure and not columns.gold and (golds := find_columns(unread, *_POSSIBLE_GOLDS)):
        doubts.append(f"If {golds[0]} holds the gold answers, pass --gold-column {golds[0]}")
    return doubts


def _holds_outputs(rows: Sequence[Row], layout: Layout, rival: str, gold_column: str | None) -> bool:
    """Whether the columns that `layout` reads hold the outputs, although `rival` is named as if it did."""
    samples = [layout.samples(row) for row in rows]
    if any(len(each) > 1 or rival in each[0].path[:1] for each in samples):
        return True
    if _longest(rows, rival) >= _SHORTEST_OUTPUT:
        return False
    # An answer that was extracted from an output agrees with it even where it is wrong. With a reference it does not.
    agrees = [
        is_mentioned(answer, bare_answer(sample.reply or sample.text)[-LONGEST_ANSWER:])
        for row, [sample] in zip(rows, samples, strict=True)
        if (answer := bare_answer(as_text(row[rival]))) not in ("", find_gold(row, layout, gold_column).text)
    ]
    return 2 * sum(agrees) >= len(agrees)


def _as_samples(value: Any) -> Any:
    if is_serialised(value) and parse_json(value) is None:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if _LIST_OF_LITERALS.fullmatch(text := value.strip()):
                return list(map(ast.literal_eval, re.findall(_LITERAL, text)))
            value = parsed if is_list(parsed := ast.literal_eval(text)) else value
    is_nested = is_list(value) and all(is_list(each) and not is_chat(each) for each in value)
    return [sample for each in value for sample in each] if is_nested else value


def _longest(rows: Sequence[Row], column: str) -> int:
    return max((len(text) for row in rows for _, text in strings(row[column])), default=0)
