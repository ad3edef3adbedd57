"""Read the outputs that `hcc eval --predictions` grades."""

import ast
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from hcc_datasets.experiments.evaluation.answering import output_of
from hcc_datasets.experiments.problems import Problem, with_options
from hcc_datasets.labelling.journal import Entry
from hcc_datasets.layouts.chats import is_chat, is_serialised, parse_json
from hcc_datasets.layouts.column_names import PREDICTIONS, find_columns, replies_to
from hcc_datasets.layouts.detection import Columns, check_readable
from hcc_datasets.layouts.exchanges import Exchange
from hcc_datasets.layouts.gold import UNSURE_GOLDS, describe_columns, find_gold
from hcc_datasets.layouts.layout import Layout
from hcc_datasets.rows import Row, as_text, first_rows, is_list, strings
from hcc_datasets.traces.answers.marked import bare_answer
from hcc_datasets.traces.delimiters import in_think_tags, is_tagged
from hcc_datasets.traces.status import Status

# A column whose texts are all shorter than this may hold only the answers that were extracted from the outputs.
_SHORTEST_OUTPUT = 100
# Names that some tools give to the gold answer, and others to something else, such as a verdict.
_POSSIBLE_GOLDS = ("labels?", "targets?", "references?", "expected_output")


def read_predictions(rows: Sequence[Row], columns: Columns) -> tuple[list[Entry], str]:
    """Return an output for every sample of every row, and a sentence on the columns that were read."""
    rows = [{name: _as_samples(name, value) for name, value in row.items()} for row in rows]
    columns = _with_predictions(first_rows(rows), columns)
    layout, outputs, statuses = columns.detect(rows, needs_question=False), [], Counter[str]()
    for number, row in enumerate(rows):
        samples, gold = layout.samples(row), bare_answer(find_gold(row, layout, columns.gold).text)
        for index, exchange in enumerate(samples):
            question, its_gold = with_options(as_text(exchange.question), gold, row)
            reply = _reply(exchange, _values_of_sample(row, index, len(samples)))
            statuses["read" if reply["response"] or exchange.response == "" else Status.MISSING.value] += 1
            outputs.append({**output_of(Problem("", question, its_gold, row), reply), "row": number})
    check_readable(statuses)
    first = first_rows(rows)
    return outputs, ". ".join([describe_columns(layout, first, columns.gold), *_doubts(first, layout, columns)])


def _as_samples(name: str, value: Any) -> Any:
    """Undo two ways of saving a list of samples: as Python's `repr`, as pandas does, and nested, as lm-eval does."""
    if is_serialised(value) and parse_json(value) is None:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = parsed if is_list(parsed := ast.literal_eval(value.strip())) else value
    is_nested = is_list(value) and all(is_list(each) and not is_chat(each) for each in value)
    if is_nested and find_columns([name], *PREDICTIONS, "responses?", "completions?", "outputs?"):
        return [sample for each in value for sample in each]
    return value


def _with_predictions(rows: Sequence[Row], columns: Columns) -> Columns:
    """Prefer a column that is named as a model's outputs to one such as `output`, which may hold the references."""
    names = [name for name in rows[0] if name not in (columns.gold, columns.question)]
    found = find_columns(names, *PREDICTIONS)
    if not found or columns.responses or columns.reasoning or find_columns(names, "responses?"):
        return columns
    best = max(found, key=lambda name: _longest(rows, name))
    is_extracted = _longest(rows, best) < _SHORTEST_OUTPUT and any(is_tagged(text) for _, text in strings(rows))
    is_a_reply = any(best in find_columns(names, *replies_to(name)) for name in names)
    return columns if is_extracted or is_a_reply else replace(columns, responses=(best,))


def _longest(rows: Sequence[Row], column: str) -> int:
    return max((len(text) for row in rows for _, text in strings(row[column])), default=0)


def _doubts(rows: Sequence[Row], layout: Layout, columns: Columns) -> list[str]:
    """Name the columns that were not read, and could be the outputs or the gold answers."""
    read: set[object] = {each.path[0] for row in rows for each in layout.samples(row) if each.path}
    read |= {columns.gold, *(place.reply for place in layout.places)}
    unread, doubts = [name for name in rows[0] if name not in read], []
    if outputs := [name for name in find_columns(unread, *PREDICTIONS) if _longest(rows, name) >= _SHORTEST_OUTPUT]:
        doubts.append(f"To grade {outputs[0]} instead, pass --response-column {outputs[0]}")
    is_unsure = all(find_gold(row, layout).column.lower() in ("", *UNSURE_GOLDS) for row in rows)
    if is_unsure and not columns.gold and (golds := find_columns(unread, *_POSSIBLE_GOLDS)):
        doubts.append(f"If {golds[0]} holds the gold answers, pass --gold-column {golds[0]}")
    return doubts


def _values_of_sample(row: Row, index: int, samples: int) -> dict[str, str]:
    """Return the row's values as text. Of a list that has a value for each sample, that is this sample's."""
    return {
        name.strip().lower(): as_text(value[index] if is_list(value) and len(value) == samples else value)
        for name, value in row.items()
    }


def _reply(exchange: Exchange, values: dict[str, str]) -> Entry:
    """A row can say that an output hit the token limit, with `truncated` or a `finish_reason` of "length"."""
    text = exchange.text if isinstance(exchange.response, str) else as_text(exchange.response)
    is_at_limit = "length" in (values.get("finish_reason"), values.get("finish_reasons"))
    count = values.get("completion_tokens", "")
    return {
        "response": text if exchange.reply is None else in_think_tags(text, exchange.reply),
        "truncated": exchange.is_truncated or is_at_limit or values.get("truncated", "").lower() in ("true", "1"),
        "completion_tokens": int(count) if count.isdecimal() else None,
    }
