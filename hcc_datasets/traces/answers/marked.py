"""Find the final answer that a trace itself marks, with a box or in words. The gold answer is never used."""

import re
from bisect import bisect_right
from typing import NamedTuple

from hcc_datasets.traces.formulas import closing_braces
from hcc_datasets.traces.sentences import is_finished
from hcc_datasets.traces.spans import Span

# The start of a box: "\boxed{"
_BOX = re.compile(r"\\(?:boxed|fbox)[ ]?\{")
# Any character but white space: "x"
_NOT_SPACE = re.compile(r"\S")
# An answer stated in words or tags: "the answer is 5" or "<answer>2</answer>"
_STATEMENT = re.compile(
    r"""<answer>\s{0,9}(?P<tagged>[^<]{1,200})</answer>
    | (?:\banswers?[*_]{0,2}(?:[ ]is\b|[ ]are\b|:)|答案[是为：:]|^\#{4}(?=[ ]-?\d[\d,.]*\s{0,9}\Z))
      [\s:：*_]{0,12}(?P<stated>(?:(?![.!?]\s|。|<answer>)[^\n]){1,200})
    """,
    re.X | re.I | re.M,
)
# The start of a remark after the answer: ", which" or " because"
_ASIDE = re.compile(r"(?:[,;] |,? \()(?:which|as|so)\b|[,;]? \(?(?:because|since)\b")
_AROUND = " \t\r\n*_:$\"'"
# A heading above the answer: "**Final Answer**"
_HEADING = re.compile(r"\W{0,12}(?:(?:final )?answers?|最终答案|答案)\W{0,12}", re.I)
_HEADING_REACH = 6
# A box with more characters than this holds a worked solution or a stray brace. Its start is enough to recognise it.
LONGEST_ANSWER = 300
# An answer inside LaTeX delimiters: "$42$" or "\text{Paris}"
_WRAPPED = re.compile(r"\${1,2}([^$]+)\${1,2}|\\\((.+)\\\)|\\text[a-z]*\{([^{}]+)\}", re.S)
# The last line of a GSM8K solution: "#### 18"
GSM8K_ANSWER = re.compile(r"#### *(\S.*?)\s*\Z")


class Answer(NamedTuple):
    """An answer's text, and the span of the box or statement that holds it."""

    text: str
    span: Span


def every_box(text: str) -> list[Answer]:
    """Return every box that is closed and not empty. Where boxes are nested, return only the outermost."""
    boxes = list(_BOX.finditer(text))
    braces = closing_braces(text) if boxes else {}
    found: list[Answer] = []
    for box in boxes:
        end = braces.get(box.end() - 1, 0)
        if _NOT_SPACE.search(text, box.end(), end) and (not found or box.start() >= found[-1].span.end):
            found.append(Answer(text[box.end() : end].strip(), Span(box.start(), end + 1)))
    return found


def last_box(text: str) -> Answer | None:
    boxes = every_box(text)
    return boxes[-1] if boxes else None


def last_statement(text: str) -> Answer | None:
    """Return the last answer stated without a box: `the answer is 5`, `<answer>2</answer>` or `#### 18`."""
    found = None
    for match in _STATEMENT.finditer(text):
        if stated := _ASIDE.split(match["tagged"] or match["stated"])[0].lstrip(_AROUND).rstrip(f"{_AROUND}."):
            found = Answer(stated, Span(*match.span()).stripped(text))
    return found


def final_answer(text: str) -> Answer | None:
    return last_box(text) or last_statement(text)


def answer_block(response: str, sentences: list[Span], answer: Span) -> range:
    """Return the sentences that hold the answer, with any boxes, lead-in or "Final Answer" heading just before it."""
    texts = [sentence.of(response) for sentence in sentences]
    ends = [sentence.end for sentence in sentences]
    first, last = bisect_right(ends, answer.start), bisect_right(ends, answer.end - 1)
    # Boxes on consecutive lines are the parts of one answer, unless they only repeat it.
    seen = {box.text} if (box := last_box(answer.of(response))) else set()
    while first > 0 and (box := last_box(texts[first - 1])):
        is_another_part = box.text not in seen and not is_finished(texts[first - 1])
        if not is_another_part:
            break
        seen.add(box.text)
        first -= 1
    headings = [i for i in range(max(0, first - _HEADING_REACH), first) if _HEADING.fullmatch(texts[i])]
    if headings:
        first = headings[-1]
    elif first > 0 and texts[first][0] in "\\$" and not is_finished(texts[first - 1]):
        first -= 1
    if last + 1 < len(texts) and texts[last + 1][0].islower() and not is_finished(texts[last]):
        last += 1
    return range(first, last + 1)


def bare_answer(text: str) -> str:
    r"""Return the answer of a worked solution, without the dollar signs or `\text` around it."""
    box, marked = last_box(text), GSM8K_ANSWER.search(text[-LONGEST_ANSWER:])
    text = (box.text if box else marked[1] if marked else text).strip()
    while len(text) <= LONGEST_ANSWER and (match := _WRAPPED.fullmatch(text)) and "\\)" not in (match[2] or ""):
        text = next(filter(None, match.groups())).strip()
    return text
