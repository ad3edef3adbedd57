"""Apply cuts to the traces in a row, and to every copy of those traces elsewhere in the row."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from hcc_datasets.layouts.exchanges import Exchange
from hcc_datasets.layouts.json_text import as_escaped, json_strings
from hcc_datasets.rows import Address, Row, replaced, strings
from hcc_datasets.traces.deletion import delete_spans
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.status import Status
from hcc_datasets.traces.trace import Trace

# Text with these statuses is not cut as a trace itself, but it may contain a copy of one.
_MAY_BE_COPIES = (Status.NO_REASONING, Status.NO_PROMPT, Status.NO_ANSWER, Status.UNKNOWN_MARKUP)
# A copy may lie inside a JSON string, such as a `metadata` column, or have been saved with other line ends.
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    lambda text: text,
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    lambda text: repr(text + "'\"")[1:-4],
    lambda text: repr(text + '"')[1:-2].replace("\\'", "'"),
    lambda text: text.replace("\r\n", "\n"),
    lambda text: text.replace("\r\n", "\n").replace("\n", "\r\n"),
)


class Edit(NamedTuple):
    exchange: Exchange
    trace: Trace | Status
    deleted: Sequence[Span]


class Rewritten(NamedTuple):
    changed: dict[str, Any]
    """The new values of the columns that changed."""
    copies: dict[Address, list[Span]]


def rewrite(row: Row, edits: Sequence[Edit]) -> Rewritten:
    cuts = [(edit.trace, edit.deleted) for edit in edits if edit.deleted and isinstance(edit.trace, Trace)]
    if not cuts:
        return Rewritten({}, {})
    own: dict[Address, list[Span]] = {}
    for edit in edits:
        if edit.trace not in _MAY_BE_COPIES:
            own.setdefault(edit.exchange.path, []).extend(edit.deleted)
    questions = {edit.exchange.question for edit in edits if isinstance(edit.exchange.question, str)}
    finder, result = Copies(cuts), Rewritten({}, {})
    parsed = {edit.exchange.json_string for edit in edits}

    def spans_in(path: Address, text: str) -> list[Span]:
        if path in parsed:
            inside = ((start, raw, spans_in((*path, *where), value)) for where, start, raw, value in json_strings(text))
            return [span.shifted(start) for start, raw, spans in inside for span in as_escaped(spans, raw)]
        return sorted(own[path]) if path in own else [] if text in questions else finder.spans_in(text)

    for path, text in strings(row):
        if spans := spans_in(path, text):
            column = str(path[0])
            value = result.changed.get(column, row[column])
            result.changed[column] = replaced(value, path[1:], delete_spans(text, spans))
            if path not in own:
                result.copies[path] = spans
    return result


class Copies:
    """Finds copies of a row's cut traces in other text, so that the same spans can be deleted from them."""

    def __init__(self, cuts: Sequence[tuple[Trace, Sequence[Span]]]) -> None:
        self._cuts = cuts
        # No spelling is shorter than half of the original, which is when every character is part of a CRLF.
        self._shortest = min(trace.length for trace, _ in cuts) // 2

    @cached_property
    def _spellings(self) -> dict[str, tuple[Callable[[str], str], Trace, Sequence[Span]]]:
        """Each spelling of each trace's reasoning, longest first, because one trace can be the start of another."""
        found = {spell(cut[0].reasoning): (spell, *cut) for cut in self._cuts[::-1] for spell in _SPELLINGS[::-1]}
        return {text: found[text] for text in sorted(found, key=len, reverse=True)}

    def spans_in(self, text: str) -> list[Span]:
        taken: list[Span] = []
        for reasoning in self._spellings if len(text) >= self._shortest else ():
            longer = taken.copy()
            taken += [
                found
                for found in _occurrences(reasoning, text)
                if all(found.end <= other.start or other.end <= found.start for other in longer)
            ]
        return [span.shifted(copy.start) for copy in sorted(taken) for span in self._deleted(copy.of(text))]

    def _deleted(self, reasoning: str) -> list[Span]:
        spell, trace, deleted = self._spellings[reasoning]
        start = trace.sentences[0].start
        return [Span(*(len(spell(trace.response[start:edge])) for edge in span)) for span in deleted]


def _occurrences(part: str, text: str) -> Iterator[Span]:
    start = text.find(part)
    while start >= 0:
        yield Span(start, start + len(part))
        start = text.find(part, start + len(part))
