"""Find a trace's reasoning wherever else its row repeats it, since a forgotten copy is what gets trained on."""

import json
from collections.abc import Callable, Iterator, Sequence

from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.trace import Trace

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


class Copies:
    """The spans to delete from any text, given those deleted from a row's traces."""

    def __init__(self, cuts: Sequence[tuple[Trace, Sequence[Span]]]) -> None:
        self._spans: dict[str, list[Span]] = {}
        for trace, deleted in cuts:
            start = trace.sentences[0].start
            for spell in _SPELLINGS:
                spans = [Span(*(len(spell(trace.response[start:edge])) for edge in span)) for span in deleted]
                self._spans.setdefault(spell(trace.reasoning), spans)
        # One trace can be the start of another.
        self._longest_first = sorted(self._spans, key=len, reverse=True)

    def spans_in(self, text: str) -> list[Span]:
        taken: list[Span] = []
        for reasoning in self._longest_first:
            longer = taken.copy()
            taken += [
                found
                for found in _occurrences(reasoning, text)
                if all(found.end <= other.start or other.end <= found.start for other in longer)
            ]
        return [span.shifted(copy.start) for copy in sorted(taken) for span in self._spans[copy.of(text)]]


def _occurrences(part: str, text: str) -> Iterator[Span]:
    start = text.find(part)
    while start >= 0:
        yield Span(start, start + len(part))
        start = text.find(part, start + len(part))
