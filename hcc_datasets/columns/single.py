"""`cut`: one trace in plain Python, or a list of them."""

import html
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from hcc_datasets.columns.batches import to_rows
from hcc_datasets.columns.cuts import Cut
from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.chats import is_chat
from hcc_datasets.layouts.exchanges import Exchange
from hcc_datasets.layouts.rewriting import Edit, rewrite
from hcc_datasets.rows import Row, is_list, is_text
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.status import Status
from hcc_datasets.traces.trace import Trace


@dataclass(frozen=True, repr=False)
class CutResult:
    """What `hcc_cut` gives for one trace. Printed, or shown in a notebook, it is a diff."""

    response: str
    """The response after the cut, or the original if nothing was cut."""
    status: str
    confidence: float
    """The probability that nothing needed was removed. NaN if the trace was left alone."""
    cut_end: int
    """Where the kept reasoning ends in `original`, or -1 if nothing was cut."""
    removed_tokens: int
    original: str
    deleted: tuple[Span, ...]
    messages: Any = None
    """The chat with its last turn cut, if a chat was given."""

    @property
    def removed(self) -> str:
        """The text that was deleted."""
        return "".join(span.of(self.original) for span in self.deleted)

    def __repr__(self) -> str:
        return f"CutResult({self._headline})"

    def __str__(self) -> str:
        pieces = ((is_removed, text.strip("\r\n").splitlines()) for is_removed, text in self._pieces())
        return "\n".join([self._headline, *(f"{' -'[gone]} {line}" for gone, lines in pieces for line in lines)])

    def _repr_html_(self) -> str:
        removed = '<del style="background: #fdebd8; color: #6b4a26">{}</del>'
        body = "".join((removed if gone else "{}").format(html.escape(text)) for gone, text in self._pieces())
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{self._headline}</b>'
            f'<pre style="white-space: pre-wrap">{body}</pre></div>'
        )

    @property
    def _headline(self) -> str:
        details = f", {self.removed_tokens:,} tokens removed, confidence {self.confidence:.2f}"
        return self.status + details * bool(self.deleted)

    def _pieces(self) -> Iterator[tuple[bool, str]]:
        edges = [0, *(edge for span in self.deleted for edge in span), len(self.original)]
        return ((index % 2 == 1, self.original[start:end]) for index, (start, end) in enumerate(pairwise(edges)))


def as_rows(question: Any, response: Any) -> tuple[list[Row], bool]:
    """Return the rows that `cut`'s arguments stand for, and whether they are a list of traces and not just one."""
    question, response = _as_lists(question), _as_lists(response)
    if response is None:
        question = to_rows(question) if _is_batch(question) else question
        is_several = _is_several(question)
        return list(map(_as_row, question if is_several else [question])), is_several
    if not _is_several(response):
        if _is_several(question):
            raise HCCError("Got a list of questions and one response. Give a response for each question.")
        return [{"question": question, "response": response}], False
    questions = question if _is_several(question) else [question] * len(response)
    if len(questions) != len(response):
        raise HCCError(f"Got {len(questions)} questions and {len(response)} responses. Give one for each.")
    return [{"question": asked, "response": said} for asked, said in zip(questions, response, strict=True)], True


def result_of(row: Row, exchange: Exchange, trace: Trace | Status, cut: Cut) -> CutResult:
    messages = None
    if list(row) == ["messages"]:
        messages = rewrite(row, [Edit(exchange, trace, cut.deleted)]).changed.get("messages", row["messages"])
    original = str(cut.original) if is_text(cut.original) else ""
    return CutResult(
        cut.response,
        cut.status,
        cut.confidence,
        cut.cut_end,
        cut.removed_tokens,
        original,
        tuple(cut.deleted),
        messages,
    )


def _as_lists(value: Any) -> Any:
    """Turn a DataFrame, a Series, a Dataset or one of its columns into a list."""
    if hasattr(value, "to_dict") and hasattr(value, "iloc"):
        value = value.astype(object).where(value.notna(), None)
        return value.to_dict("records") if value.ndim == 2 else value.tolist()
    is_other_collection = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | list)
    return list(value) if is_other_collection else value


def _is_batch(value: object) -> bool:
    """Whether a dict is a slice of a dataset, `ds[:3]`, with a list for each column, and not one row."""
    columns = list(value.values()) if isinstance(value, Mapping) else []
    return bool(columns) and all(map(_is_several, columns)) and len(set(map(len, columns))) == 1


def _is_several(value: object) -> bool:
    return is_list(value) and not is_chat(value)


def _as_row(value: Any) -> Row:
    if is_chat(value):
        return {"messages": value}
    if isinstance(value, Mapping):
        return value
    raise HCCError(
        "A trace is cut together with its question. Call cut(question, response), or cut(messages) with a list of "
        "turns such as {'role': 'user', 'content': ...}."
    )
