"""Find the answer that a reply gives, in order to grade it."""

import re

from hcc_datasets.traces.answers.choices import option_letter
from hcc_datasets.traces.answers.marked import Answer, bare_answer, every_box, last_box, last_statement

# A number that may also have thousands separators or a denominator, such as "1,200" or "3/4".
_NUMBER = r"-?(?:\d+(?:,\d{3})*(?:\.\d+)?|(?<![\w.])\.\d+)(?:[eE][-+]?\d+|/\d+)?"
# Words that show that the number next to them is only part of the answer, such as "million".
_MORE = r"(?:pi|sqrt|root of|squared|cubed|hundred|thousand|[mb]illion|dozen|negative|minus|or|and)"
# A sign that the answer is more than a bare number, such as "3 million" or the "^" of "2^n".
_IS_A_PART = re.compile(rf"[\\^√π]|\d {_MORE}\b|\b{_MORE}\W{{1,2}}\d")
# A number followed by an ordinary word, such as "about 42 dollars".
_LEADING_NUMBER = re.compile(rf"(?:about |exactly )?\\?\$?({_NUMBER})[*$]*[,;]? (?!{_MORE}\b)[a-z]{{2,}}\b")
# A LaTeX formula, such as "\(x + 1\)". Answer statements arrive without their outer dollar signs, so "x$" matches too.
_FORMULA = re.compile(r"\\\((.+?)\\\)|\\\[(.+?)\\\]|^([^$]*[^$ ])\$|(?<=\s)\$([^$]+)(?:\$|\Z)")
# What separates the formulas in a list, such as ", and ".
_LISTS = re.compile(r",? (?:(?:and|or) )?")
_SHORT_REPLY = 40
# An option that is named without the word "answer", or an answer in JSON: "the correct option is (C)", '"answer": "C"'
_OTHER_STATEMENT = re.compile(
    r"(?i:\b(?:correct|right|best) (?:option|choice)(?: is|:))[\s:*(]{1,6}([A-J])\b"
    r"(?! [a-z]{3}|\W{1,3}(?:or|and|[A-J])\b)"
    r"""|["'](?i:(?:final_)?answer)["']\s?:\s{0,9}(?:["']([^"'\n]{1,200})["']|(-?\d[\d.eE+/-]{0,40}))"""
)
# An option's letter in LaTeX, before its text: "\textbf{(C)}\ 42"
_SET_LETTER = re.compile(r"\\(?:text|math)[a-z]{0,2}\{ ?\(([A-J])\)(?!.{0,200}\([A-J]\))")
# What joins the boxes of an answer in several parts: "$ and $", ", x = "
_BETWEEN_BOXES = re.compile(
    r"(?:[\s$,;=_{}]|\\[()\[\],]|\\q?quad|\\text|\band\b|\bor\b|\b[A-Za-z](?:_\{?\d\}?)?(?= ?=))*"
)


def answers_in(text: str, gold: str, *, follows_reasoning: bool) -> list[str]:
    """Return the ways to read a reply's answer, the likeliest first. `gold` only says what kind of answer is due."""
    boxes = every_box(text)
    if boxes and option_letter(gold):
        # "\\boxed{kT} is the third option. Answer: C"
        statement = last_statement(text[boxes[-1].span.end :])
        if statement and option_letter(statement.text):
            return [statement.text]
        if lettered := _SET_LETTER.match(boxes[-1].text):
            return [lettered[1]]
    joined = [bare_answer(box.text) for box in _last_listed(text, boxes)]
    several = [", ".join(joined)] if len(joined) > 1 else []
    return [*filter(None, [_answer_in(text, follows_reasoning=follows_reasoning)]), *several]


def _last_listed(text: str, boxes: list[Answer]) -> list[Answer]:
    """Return the last box and those that are listed directly before it."""
    first = len(boxes) - 1
    while first > 0 and _BETWEEN_BOXES.fullmatch(text, boxes[first - 1].span.end, boxes[first].span.start):
        first -= 1
    return boxes[max(0, first) :]


def _without_words(statement: str) -> str:
    """Strip the prose from a stated answer: return the 42 of `42 dollars`, or the first list of formulas."""
    if number := _LEADING_NUMBER.match(statement):
        return number[1]
    formulas: list[re.Match[str]] = []
    for formula in _FORMULA.finditer(statement):
        if formulas and not _LISTS.fullmatch(statement, formulas[-1].end(), formula.start()):
            break
        formulas.append(formula)
    return ", ".join(next(filter(None, each.groups())) for each in formulas) or statement


def _answer_in(text: str, *, follows_reasoning: bool) -> str:
    """Return the answer in `text`, or "" if there is none.

    The last box is preferred, then the last statement such as `the answer is`. An unmarked answer is looked for only in
    a reply that follows reasoning, because other prose may end on any number. Other text counts only if it is nothing
    but a number or an option letter.
    """
    if box := last_box(text):
        return bare_answer(box.text)
    if statement := last_statement(text):
        return bare_answer(_without_words(statement.text))
    if others := _OTHER_STATEMENT.findall(text):
        return bare_answer("".join(others[-1]))
    if not follows_reasoning:
        return text.strip() if re.fullmatch(rf"{_NUMBER}|[A-J]", text.strip()) else ""
    result = re.split(r"[.!?]\s|\n|=", text.strip()[-200:].rstrip(".!"))[-1]
    numbers = re.findall(_NUMBER, result)
    if len(numbers) == 1 and not _IS_A_PART.search(result):
        return numbers[0]
    return bare_answer(text.strip(" .*\n")) if len(text) <= _SHORT_REPLY else ""
