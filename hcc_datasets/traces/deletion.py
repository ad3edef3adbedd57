"""Delete text. Every repair ends here, so this is where "delete only" and "the answer survives" are kept."""

from collections.abc import Iterable
from itertools import groupby

from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.trace import Trace


def sentences_after(trace: Trace, last_kept: int) -> list[int]:
    """The sentences that a cut after `last_kept` deletes: all later ones, save those that hold the only answer."""
    return [index for index in range(last_kept + 1, len(trace.sentences)) if index not in trace.answer_block]


def spans_of(trace: Trace, deleted: list[int]) -> list[Span]:
    """The characters of the sentences `deleted`, none of which is the first.

    A sentence goes with the white space before it, so what stood before the closing tag or the answer stays as found.
    """
    runs = ([index for _, index in run] for _, run in groupby(enumerate(deleted), lambda pair: pair[1] - pair[0]))
    return [Span(trace.sentences[run[0] - 1].end, trace.sentences[run[-1]].end) for run in runs]


def with_gap(trace: Trace, span: Span) -> Span:
    """`span` and the weaker of the gaps around it, so that no paragraph is joined to another."""
    text, start, end = trace.response, trace.sentences[0].start, trace.sentences[-1].end
    before = Span(start + len(text[start : span.start].rstrip()), span.start)
    after = Span(span.end, end - len(text[span.end : end].lstrip()))
    is_weaker = after.of(text).count("\n") < before.of(text).count("\n")
    takes_after = span.start == start or (is_weaker and span.end < end)
    return Span(span.start, after.end) if takes_after else Span(before.start, span.end)


def delete_spans(text: str, spans: Iterable[Span]) -> str:
    """`text` without `spans`, which are in order and do not overlap."""
    kept = []
    position = 0
    for span in spans:
        kept.append(text[position : span.start])
        position = span.end
    return "".join(kept) + text[position:]
