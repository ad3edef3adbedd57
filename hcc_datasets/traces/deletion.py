"""Delete text from a response.

Every repair goes through this module, which keeps two promises: text is only deleted, and the answer survives.
"""

from collections.abc import Iterable
from itertools import groupby

from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.trace import Trace


def sentences_after(trace: Trace, last_kept: int) -> list[int]:
    """Return the sentences that a cut after `last_kept` deletes: all later ones that are not in `answer_block`."""
    return [index for index in range(last_kept + 1, len(trace.sentences)) if index not in trace.answer_block]


def spans_of(trace: Trace, deleted: list[int]) -> list[Span]:
    """Return the character spans of the sentences in `deleted`, which must not include the first sentence.

    Each span includes the white space before it, so the spacing before the closing tag or the answer is unchanged.
    """
    runs = ([index for _, index in run] for _, run in groupby(enumerate(deleted), lambda pair: pair[1] - pair[0]))
    return [Span(trace.sentences[run[0] - 1].end, trace.sentences[run[-1]].end) for run in runs]


def with_gap(trace: Trace, span: Span) -> Span:
    """Extend `span` over the white space on the side with fewer line breaks, so deleting it joins no paragraphs."""
    text, start, end = trace.response, trace.sentences[0].start, trace.sentences[-1].end
    before = Span(start + len(text[start : span.start].rstrip()), span.start)
    after = Span(span.end, end - len(text[span.end : end].lstrip()))
    is_weaker = after.of(text).count("\n") < before.of(text).count("\n")
    takes_after = span.start == start or (is_weaker and span.end < end)
    return Span(span.start, after.end) if takes_after else Span(before.start, span.end)


def delete_spans(text: str, spans: Iterable[Span]) -> str:
    """Return `text` without `spans`, which must be in order and must not overlap."""
    kept = []
    position = 0
    for span in spans:
        kept.append(text[position : span.start])
        position = span.end
    return "".join(kept) + text[position:]
