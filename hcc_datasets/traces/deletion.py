"""Delete text. Every repair ends here, so this is where the promises are kept: only delete, keep the answer, and
never delete markup.
"""

from collections.abc import Iterable
from itertools import groupby

from hcc_datasets.traces.markup import MARKUP
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.trace import Trace


def sentences_after(trace: Trace, last_kept: int) -> list[int]:
    """Return the sentences that a cut after `last_kept` deletes: all that follow it and any markup, but the answer."""
    first = max(last_kept, trace.earliest_cut) + 1
    return [index for index in range(first, len(trace.sentences)) if index not in trace.answer_block]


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


def holds_markup(text: str, span: Span) -> bool:
    return bool(MARKUP.search(text, span.start, span.end))


def delete_spans(text: str, spans: Iterable[Span]) -> str:
    """Return `text` without `spans`, which are in order and do not overlap.

    A span that holds markup is refused. No repair should ask for that, so this turns a fault into an error where it
    would otherwise damage a row.
    """
    kept = []
    position = 0
    for span in spans:
        if markup := MARKUP.search(text, span.start, span.end):
            raise ValueError(f"A repair tried to delete the markup {markup[0]!r}. This is a fault in hcc-datasets.")
        kept.append(text[position : span.start])
        position = span.end
    return "".join(kept) + text[position:]
