"""Split reasoning into sentences, the units that a cut keeps or deletes."""

import re
from itertools import pairwise

from hcc_datasets.traces.formulas import protected_spans
from hcc_datasets.traces.spans import Span

# A possible end of a sentence: a line break, "。", or the ". " before a next word. The pattern starts with one set of
# characters, which lets `re` skip quickly to the next of them.
_END = re.compile(
    r"""[\n。！？.!?…](?:
      (?<=\n)
    | (?<=[。！？])[。！？]*[”’」』）】*]*
    | (?<=[.!?…])(?<![.!?…].)(?P<stop>[.!?…]*)["'”’)\]*_]{0,4}(?=[ \t\u00a0]+["“*]{0,3}(?P<next>\S))
    )""",
    re.X,
)
# A full stop just inside the end of a formula: "$x = 3.$"
_STOP_INSIDE = re.compile(r"\. ?(?:\\[\])]|\$\$?)$")
# Spaces and then a capital letter: " Then"
_CAPITAL_NEXT = re.compile(r"""["”]?(?= +[A-Z])""")
# The last word of a text, with any dots inside it: "e.g"
_LAST_WORD = re.compile(r"(?<![\w.])[A-Za-z]+(?:\.[A-Za-z]+)*$")
# The label of a list item, without its dot: "Step 2"
_LIST_MARKER = re.compile(r"[ \t>#*_-]*(?:(?:Step|Case|Part) )?(?:\d{1,2}|[A-Za-z]|[ivx]{1,4}|[IVX]{1,4})")
# Two initials and a surname: "J. K. Rowling"
_INITIALS = re.compile(r"[A-Z]\. [A-Z]\. [A-Z][a-z]")
# Punctuation that ends a sentence: "It is 4."
_FINISHED = re.compile(r"""[.!?。！？]["'”’)*]*$""")
_LOOK_BACK = 16

# Abbreviations whose dot never ends a sentence.
_NEVER_ENDS = frozenset(
    {"e.g", "i.e", "cf", "vs", "viz", "mr", "mrs", "dr", "prof", "st", "mt", "approx", "resp", "w.r.t", "s.t"}
    | {"w.l.o.g", "u.s", "u.k", "ph.d", "a.k.a"}
)
# Abbreviations whose dot ends a sentence only when a capital follows.
_MAY_END = frozenset(
    {"etc", "al", "no", "eq", "eqs", "eqn", "fig", "figs", "sec", "ch", "vol", "pp", "thm", "def", "prop", "ex"}
    | {"ft", "in", "yd", "mi", "oz", "lb", "lbs", "sq", "cu", "hr", "hrs", "min", "max", "avg", "deg", "pt", "qt"}
    | {"gal", "jr", "sr", "inc", "ltd", "co", "jan", "feb", "aug", "sept", "oct", "nov", "dec"}
)


def split_sentences(text: str, offset: int = 0) -> list[Span]:
    """Return the spans of the sentences in order. They cover all of `text` but the white space between them."""
    protected = protected_spans(text)
    is_inside = bytearray(len(text) + 1)
    for start, end in protected:
        is_inside[start + 1 : end] = b"\1" * (end - start - 1)
    breaks = [0]
    for match in _END.finditer(text):
        end = match.end()
        if not is_inside[end] and (match["stop"] is None or _ends_sentence(text, match, breaks[-1])):
            breaks.append(end)
    # A formula may carry its sentence's full stop inside it.
    breaks += [
        closed.end()
        for start, end in protected
        if _STOP_INSIDE.search(text, max(start, end - _LOOK_BACK), end) and (closed := _CAPITAL_NEXT.match(text, end))
    ]
    spans = []
    for start, end in pairwise([*sorted(breaks), len(text)]):
        if inside := text[start:end].lstrip():
            first = offset + end - len(inside)
            spans.append(Span(first, first + len(inside.rstrip())))
    return spans


def is_finished(sentence: str) -> bool:
    """Return whether the sentence ends with punctuation such as a full stop, and not merely at a line break."""
    return bool(_FINISHED.search(sentence[-_LOOK_BACK:]))


def _ends_sentence(text: str, match: re.Match[str], sentence_start: int) -> bool:
    stop, at = text[match.start() : match.end("stop")], match.start()
    capital_follows = match["next"].isupper() or match["next"] >= "\u2e80"
    if stop != ".":
        # The punctuation in `5! = 120`, `x = ? and` and `1, 2, ... 9` does not end a sentence.
        return capital_follows or (stop == "?" and text[at - 1 : at].isalnum())
    if match.group() != ".":
        return capital_follows
    starts_line = sentence_start == 0 or text[sentence_start - 1] == "\n"
    if starts_line and at - sentence_start < _LOOK_BACK and _LIST_MARKER.fullmatch(text, sentence_start, at):
        return False
    if not text[at - 1 : at].isalpha():
        return True
    found = _LAST_WORD.search(text, max(0, at - _LOOK_BACK), at)
    word = found.group() if found else ""
    if word.lower() in _NEVER_ENDS or word == "Ms":
        return False
    if len(word) == 1 and (_INITIALS.match(text, at - 1) or _INITIALS.match(text, max(0, at - 4))):
        return False
    return capital_follows or not (word.lower() in _MAY_END or "." in word)
