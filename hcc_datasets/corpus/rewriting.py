"""Put the cuts of a row's traces back into the row, and into every copy that it holds of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hcc_datasets.traces.copies import Copies
from hcc_datasets.traces.exchanges import Exchange
from hcc_datasets.traces.paths import Path, Row, replaced, strings
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.splice import delete_spans
from hcc_datasets.traces.status import Status
from hcc_datasets.traces.trace import Trace

# Text that is no trace in its own right can still hold a copy of one.
_MAY_BE_COPIES = (Status.NO_REASONING, Status.NO_PROMPT, Status.NO_ANSWER)


class Edit(NamedTuple):
    exchange: Exchange
    trace: Trace | Status
    deleted: Sequence[Span]


class Rewritten(NamedTuple):
    changed: dict[str, Any]
    """The new values of the columns that changed."""
    copies: dict[Path, list[Span]]


def rewrite(row: Row, edits: Sequence[Edit]) -> Rewritten:
    cuts = [(edit.trace, edit.deleted) for edit in edits if edit.deleted and isinstance(edit.trace, Trace)]
    if not cuts:
        return Rewritten({}, {})
    own: dict[Path, list[Span]] = {}
    for edit in edits:
        if edit.trace not in _MAY_BE_COPIES:
            own.setdefault(edit.exchange.path, []).extend(edit.deleted)
    questions = {edit.exchange.question for edit in edits if isinstance(edit.exchange.question, str)}
    finder, result = Copies(cuts), Rewritten({}, {})
    for path, text in strings(row):
        spans = sorted(own[path]) if path in own else [] if text in questions else finder.spans_in(text)
        if spans:
            column = str(path[0])
            value = result.changed.get(column, row[column])
            result.changed[column] = replaced(value, path[1:], delete_spans(text, spans))
            if path not in own:
                result.copies[path] = spans
    return result
