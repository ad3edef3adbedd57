"""Split reasoning into sentences, the units that a cut keeps or deletes."""

import re
from bisect import bisect_left
from itertools import pairwise

from hcc_datasets.traces.formulas import protected_spans
from hcc_datasets.traces.spans import Span

_END = re.compile(
    r"""\n
    | [。！？]+[”’」』）】*]*
    | (?<![.!?…])(?P<stop>[.!?…]+)["'”’)\]*_]{0,4}(?=[ \t\u00a0]+["“*]{0,3}(?P<next>\S))
    """,
    re.X,
)
_STOP_INSIDE = re.compile(r"\. ?(?:\\[\])]|\$\$?)$")
_CAPITAL_NEXT = re.compile(r"""["”]?(?= +[A-Z])""")
_LAST_WORD = re.compile(r"(?<![\w.])[A-Za-z]+(?:\.[A-Za-z]+)*$")
_LIST_MARKER = re.compile(r"[ \t>#*_-]*(?:(?:Step|Case|Part) )?(?:\d{1,2}|[A-Za-z]|[ivx]{1,4}|[IVX]{1,4})")
_INITIALS = re.compile(r"[A-Z]\. [A-Z]\. [A-Z][a-z]")
_FINISHED = re.compile(r"""[.!?。！？]["'”’)*]*$""")
_LOOK_BACK = 16

_NEVER_ENDS = frozenset(
    {"e.g", "i.e", "cf", "vs", "viz", "mr", "mrs", "dr", "prof", "st", "mt", "approx", "resp", "w.r.t", "s.t"}
    | {"w.l.o.g", "u.s", "u.k", "ph.d", "a.k.a"}
)
# These often close a sentence too, so they end one when a capital follows.
_MAY_END = frozenset(
    {"etc", "al", "no", "eq", "eqs", "eqn", "fig", "figs", "sec", "ch", "vol", "pp", "thm", "def", "prop", "ex"}
    | {"ft", "in", "yd", "mi", "oz", "lb", "lbs", "sq", "cu", "hr", "hrs", "min", "max", "avg", "deg", "pt", "qt"}
    | {"gal", "jr", "sr", "inc", "ltd", "co", "jan", "feb", "aug", "sept", "oct", "nov", "dec"}
)


def split_sentences(text: str) -> list[Span]:
    """The sentences of `text`: in order, without white space at their ends, and covering all else."""
    protected = protected_spans(text)
    starts = [span.start for span in protected]
    breaks = [0]
    for match in _END.finditer(text):
        before = bisect_left(starts, match.end()) - 1
        if before >= 0 and match.end() < protected[before].end:
            continue
        if not match["stop"] or _ends_sentence(text, match, breaks[-1]):
            breaks.append(match.end())
    # A formula may carry its sentence's full stop inside it.
    breaks += [
        closed.end()
        for start, end in protected
        if _STOP_INSIDE.search(text, start, end) and (closed := _CAPITAL_NEXT.match(text, end))
    ]
    spans = (Span(start, end).stripped(text) for start, end in pairwise([*sorted(breaks), len(text)]))
    return [span for span in spans if span.end > span.start]


def is_finished(sentence: str) -> bool:
    """Whether the sentence ends in a stop, and not only because its line does."""
    return bool(_FINISHED.search(sentence[-_LOOK_BACK:]))


def _ends_sentence(text: str, match: re.Match[str], sentence_start: int) -> bool:
    stop, at = match["stop"], match.start()
    capital_follows = match["next"].isupper() or match["next"] >= "\u2e80"
    if stop != ".":
        # `5! = 120`, `x = ? and` and `1, 2, ... 9` all go on.
        return capital_follows or (stop == "?" and text[at - 1 : at].isalnum())
    if match.group() != ".":
        return capital_follows
    starts_line = sentence_start == 0 or text[sentence_start - 1] == "\n"
    if starts_line and at - sentence_start < _LOOK_BACK and _LIST_MARKER.fullmatch(text, sentence_start, at):
        return False
    found = _LAST_WORD.search(text, max(0, at - _LOOK_BACK), at)
    word = found.group() if found else ""
    if word.lower() in _NEVER_ENDS or word == "Ms":
        return False
    if len(word) == 1 and (_INITIALS.match(text, at - 1) or _INITIALS.match(text, max(0, at - 4))):
        return False
    return capital_follows or not (word.lower() in _MAY_END or "." in word)
