"""Check a response's final answer against the gold (known correct) answer, from any thread and with a time limit."""

import json
import os
import re
import subprocess
import sys
import threading
import weakref
from decimal import Decimal
from enum import Enum
from typing import Any

from hcc_datasets.errors import HCCError, require
from hcc_datasets.rows import as_text, is_text
from hcc_datasets.traces.answers.choices import option_letter
from hcc_datasets.traces.answers.marked import bare_answer, last_box, last_statement
from hcc_datasets.traces.delimiters import reply_of
from hcc_datasets.traces.trace import MAX_CHARACTERS

DEFAULT_TIMEOUT = 5.0
# A plain decimal, such as "-3.5" or ".5".
_DECIMAL = r"-?(?:\d+(?:\.\d+)?|\.\d+)"
# A number that may also have thousands separators or a denominator, such as "1,200" or "3/4".
_NUMBER = r"-?(?:\d+(?:,\d{3})*(?:\.\d+)?|(?<![\w.])\.\d+)(?:/\d+)?"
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
# A multiple-choice answer, with or without the option's text, such as "B" or "(B) 42".
_LETTERED = re.compile(r"\(?([A-J])(?:\)?|\) (.+))")
# An answer in words, such as "north east". Compared as text, since math-verify reads "east" and "seat" as equal.
_WORDS = re.compile(r"[^\W\d_]{3,}(?:[ -][^\W\d_]+)*|no", re.I)
_SHORT_REPLY = 40
_ROUNDING = Decimal("5e-7")


class Verdict(Enum):
    CORRECT = "correct"
    WRONG = "wrong"
    NO_ANSWER = "no_answer"
    UNFINISHED = "unfinished"
    TRUNCATED = "truncated"
    BAD_GOLD = "bad_gold"
    TIMEOUT = "timeout"


class Grader:
    """Grades responses. math-verify runs in a separate process, which exits if a comparison exceeds `timeout`."""

    def __init__(self, *, timeout: float = DEFAULT_TIMEOUT) -> None:
        require("grade", "math_verify")
        self.timeout = timeout
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self._owner = os.getpid()

    def grade(self, response: object, *, gold: object, reply: str | None = None, truncated: bool = False) -> Verdict:
        """Return the verdict on the final answer of `response`.

        Pass `reply` if `response` holds only the reasoning and the reply is stored separately. Pass `truncated=True` if
        generation stopped at its token limit.
        """
        if not (expected := bare_answer(as_text(gold))):
            return Verdict.BAD_GOLD
        if truncated:
            return Verdict.TRUNCATED
        if not is_text(response) or len(str(response)) > MAX_CHARACTERS:
            return Verdict.NO_ANSWER
        after = reply_of(str(response)) if reply is None else reply.strip() or None
        if after is None:
            return Verdict.UNFINISHED
        answer = _answer_in(after.replace("−", "-"), follows_reasoning=after != response)
        return self._compare(answer, expected) if answer else Verdict.NO_ANSWER

    def _compare(self, answer: str, gold: str) -> Verdict:
        if option := _LETTERED.fullmatch(gold):
            letter = option_letter(answer.upper() if len(answer) <= len("(a)") else answer)
            if not letter and option[2]:
                return self._compare(answer, option[2])
            same = letter == option[1]
        elif _WORDS.fullmatch(gold):
            same = answer.strip(".").casefold() == gold.casefold()
        elif re.fullmatch(_DECIMAL, answer) and re.fullmatch(_DECIMAL, gold):
            # math-verify rounds to six places, which would make all very small numbers equal.
            same = abs(Decimal(answer) - Decimal(gold)) <= min(_ROUNDING, abs(Decimal(gold)) / 1000)
        elif answer.split() == gold.split():
            same = True
        else:
            return self._ask(answer, gold)
        return Verdict.CORRECT if same else Verdict.WRONG

    def _ask(self, answer: str, gold: str) -> Verdict:
        with self._lock:
            if self._process is None or self._process.poll() is not None or self._owner != os.getpid():
                self._process, self._owner = self._start(), os.getpid()
            process: Any = self._process
            try:
                print(json.dumps([answer, gold]), file=process.stdin, flush=True)
                if verdict := process.stdout.readline().strip():
                    return Verdict(verdict)
            except BaseException:
                # After Ctrl-C, the unread verdict would be mistaken for the result of the next comparison.
                process.kill()
                process.wait()
                raise
            process.communicate()
            return Verdict.TIMEOUT

    def _start(self) -> subprocess.Popen[str]:
        command = [sys.executable, "-m", "hcc_datasets.grading.worker", str(self.timeout)]
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        process: Any = subprocess.Popen(
            command, text=True, env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}, **pipes
        )
        weakref.finalize(self, process.communicate)
        if not process.stdout.readline():
            raise HCCError('math-verify does not start. Run python -c "import math_verify" to see why.')
        return process

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.timeout,)


def _restore(timeout: float) -> Grader:
    return Grader(timeout=timeout)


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
    if not follows_reasoning:
        return text.strip() if re.fullmatch(rf"{_NUMBER}|[A-J]", text.strip()) else ""
    result = re.split(r"[.!?]\s|\n|=", text.strip()[-200:].rstrip(".!"))[-1]
    numbers = re.findall(_NUMBER, result)
    if len(numbers) == 1 and not _IS_A_PART.search(result):
        return numbers[0]
    return bare_answer(text.strip(" .*\n")) if len(text) <= _SHORT_REPLY else ""
