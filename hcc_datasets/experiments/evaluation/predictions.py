"""Read the outputs that `hcc eval --predictions` grades."""

from collections import Counter
from collections.abc import Sequence

from hcc_datasets.experiments.evaluation.answering import output_of
from hcc_datasets.experiments.evaluation.output_columns import doubts_about, with_lists_of_samples, with_outputs_named
from hcc_datasets.experiments.problems import Problem, with_options
from hcc_datasets.labelling.journal import Entry
from hcc_datasets.layouts.detection import Columns, check_readable
from hcc_datasets.layouts.exchanges import Exchange
from hcc_datasets.layouts.gold import describe_columns, find_gold
from hcc_datasets.rows import Row, as_text, first_rows, is_list
from hcc_datasets.traces.answers.marked import bare_answer
from hcc_datasets.traces.delimiters import in_think_tags
from hcc_datasets.traces.status import Status


def read_predictions(rows: Sequence[Row], columns: Columns) -> tuple[list[Entry], str]:
    """Return an output for every sample of every row, and a sentence on the columns that were read."""
    rows = with_lists_of_samples(rows)
    first = first_rows(rows)
    columns = with_outputs_named(first, columns)
    layout, outputs, statuses = columns.detect(rows, needs_question=False), [], Counter[str]()
    for number, row in enumerate(rows):
        samples, gold = layout.samples(row), bare_answer(find_gold(row, layout, columns.gold).text)
        for index, exchange in enumerate(samples):
            question, its_gold = with_options(as_text(exchange.question), gold, row)
            reply = _reply(exchange, _values_of_sample(row, index, len(samples)))
            statuses["read" if reply["response"] or exchange.response == "" else Status.MISSING.value] += 1
            outputs.append({**output_of(Problem("", question, its_gold, row), reply), "row": number})
    check_readable(statuses)
    return outputs, ". ".join([describe_columns(layout, first, columns.gold), *doubts_about(first, layout, columns)])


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
