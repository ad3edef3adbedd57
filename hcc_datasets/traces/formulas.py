"""Find formulas and code, so that the sentence splitter never breaks inside them.

An opening delimiter that is never closed is ignored. Every search takes linear time, however many of those there are.
"""

import re
from collections import defaultdict

from hcc_datasets.traces.spans import Span, merged

# A delimiter of a formula or of code: "$$" or "\begin{align}". An escaped backslash or dollar sign is matched too, so
# that it is skipped: `\\[2pt]` does not open a formula.
_MARK = re.compile(
    r"\\[\\$]|\\[\[\]()]|\\(?:begin|end)\{[A-Za-z*]{1,30}\}|\\[A-Za-z]{1,30}\{|\$\$?|``*|~(?<![^\n]~)~~+|</?tool_call>",
    re.M,
)
# A brace, or an escaped character to skip: "{" or "\}"
_BRACE = re.compile(r"\\.|\{|\}", re.S)
_OPENER_OF = {r"\]": r"\[", r"\)": r"\(", "</tool_call>": "<tool_call>"}
# Words inside a formula: "\text{ miles per hour}"
_TEXT_COMMAND = re.compile(r"\\(?:text|mathrm|mbox|operatorname)[a-z]{0,2}\s?\{[^{}]*\}")
# Three words in a row, or a sentence boundary: "and she pays"
_PROSE = re.compile(r"(?<![\\A-Za-z])[A-Za-z]{2,} [a-z]{2,} [a-z]{2,}|[.?!]\s+[A-Z][a-z]+[ ,]|[。！？]")
# A paragraph break: "\n\n"
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")
# Braces this many characters apart are more likely two stray ones than a command's argument.
_LONGEST_ARGUMENT = 1000


def closing_braces(text: str) -> dict[int, int]:
    r"""Map the offset of each `{` that is closed to the offset of its `}`. Escaped `\{` and `\}` are ignored."""
    pairs: dict[int, int] = {}
    unclosed: list[int] = []
    for match in _BRACE.finditer(text):
        if match.group() == "{":
            unclosed.append(match.start())
        elif match.group() == "}" and unclosed:
            pairs[unclosed.pop()] = match.start()
    return pairs


def protected_spans(text: str) -> list[Span]:
    """Return the spans of the formulas and code in `text`, in order and not overlapping."""
    marks = list(_MARK.finditer(text))
    code = _code(text, marks)
    marks = _outside(marks, code)
    return merged(code + _dollars(text, marks) + _latex(text, marks))


def _outside(marks: list[re.Match[str]], spans: list[Span]) -> list[re.Match[str]]:
    remaining = spans[::-1]
    kept = []
    for mark in marks:
        while remaining and remaining[-1].end <= mark.start():
            remaining.pop()
        if not remaining or mark.start() < remaining[-1].start:
            kept.append(mark)
    return kept


def _code(text: str, marks: list[re.Match[str]]) -> list[Span]:
    """Return the spans of code. A fenced block ends at the next identical fence, and inline code on its own line."""
    ticks = [mark for mark in marks if mark.group()[0] in "`~"]
    following: dict[str, re.Match[str]] = {}
    candidates = []
    for tick in reversed(ticks):
        closer = following.get(tick.group())
        if closer and (len(tick.group()) >= 3 or text.find("\n", tick.end(), closer.start()) < 0):
            candidates.append(Span(tick.start(), closer.end()))
        following[tick.group()] = tick
    spans: list[Span] = []
    for span in reversed(candidates):
        if not spans or span.start >= spans[-1].end:
            spans.append(span)
    return spans


def _dollars(text: str, marks: list[re.Match[str]]) -> list[Span]:
    spans = []
    opener = None
    for mark in marks:
        if mark.group()[0] != "$":
            continue
        if opener and opener.group() == mark.group() and _is_formula(text, opener, mark):
            spans.append(Span(opener.start(), mark.end()))
            opener = None
        elif not (opener and opener.group() == "$$" and mark.group() == "$"):
            opener = mark
    return spans


def _is_formula(text: str, opener: re.Match[str], closer: re.Match[str]) -> bool:
    """Return whether two dollar signs enclose a formula, and not the text after a price or a stray dollar sign."""
    inside = text[opener.end() : closer.start()]
    if opener.group() == "$":
        opens_price = inside[:1].isdigit() and inside[-1].isspace() and not any(sign in inside for sign in "\\=^")
        if opens_price or text[closer.end() : closer.end() + 1].isdigit() or _BLANK_LINE.search(inside):
            return False
    return not _PROSE.search(_TEXT_COMMAND.sub("", inside))


def _latex(text: str, marks: list[re.Match[str]]) -> list[Span]:
    braces = closing_braces(text) if any(mark[0][-1] == "{" for mark in marks) else {}
    brackets: dict[str, int] = {}
    environments: defaultdict[str, list[int]] = defaultdict(list)
    spans = []
    for mark in marks:
        token = mark.group()
        if token in _OPENER_OF.values():
            brackets[token] = mark.start()
        elif _OPENER_OF.get(token) in brackets:
            spans.append(Span(brackets.pop(_OPENER_OF[token]), mark.end()))
        elif token.startswith(r"\begin{"):
            environments[token.removeprefix(r"\begin")].append(mark.start())
        elif token.startswith(r"\end{"):
            if starts := environments[token.removeprefix(r"\end")]:
                spans.append(Span(starts.pop(), mark.end()))
        elif token.endswith("{") and mark.end() <= braces.get(mark.end() - 1, -1) < mark.end() + _LONGEST_ARGUMENT:
            spans.append(Span(mark.start(), braces[mark.end() - 1] + 1))
    return spans
