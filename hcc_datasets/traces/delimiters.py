"""Find the reasoning and the reply inside a response."""

from dataclasses import dataclass

from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.status import Status


@dataclass(frozen=True)
class Delimiter:
    opener: str
    closer: str


DELIMITERS = (Delimiter("<think>", "</think>"),)


@dataclass(frozen=True)
class Parts:
    reasoning: Span
    reply: str
    tagged: bool


def find_parts(response: str) -> Parts | Status:
    """Split a response at its tags, or say why that is not safe. With no tags, all of it is reasoning.

    An opener counts only at the very start: one that is mentioned in the prose splits nothing.
    """
    whole = Span(len(response) - len(response.lstrip("\ufeff")), len(response)).stripped(response)
    for delimiter in DELIMITERS:
        opened = response.startswith(delimiter.opener, whole.start)
        closers = response.count(delimiter.closer)
        if closers > 1:
            return Status.REPEATED_TAGS
        if closers:
            start = whole.start + (len(delimiter.opener) if opened else 0)
            end = response.index(delimiter.closer)
            return Parts(Span(start, end).stripped(response), response[end + len(delimiter.closer) :].strip(), True)
        if opened:
            return Status.UNCLOSED
    return Parts(whole, "", False)
