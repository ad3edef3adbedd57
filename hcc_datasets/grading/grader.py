"""Whether a response ends on the gold answer. It works from any thread and cannot hang."""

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
_DECIMAL = r"-?(?:\d+(?:\.\d+)?|\.\d+)"
_NUMBER = r"-?(?:\d+(?:,\d{3})*(?:\.\d+)?|(?<![\w.])\.\d+)(?:/\d+)?"
# With one of these beside it, a number is only a part of the answer.
_MORE = r"(?:pi|sqrt|root of|squared|cubed|hundred|thousand|[mb]illion|dozen|negative|minus|or|and)"
_IS_A_PART = re.compile(rf"[\\^√π]|\d {_MORE}\b|\b{_MORE}\W{{1,2}}\d")
_LEADING_NUMBER = re.compile(rf"(?:about |exactly )?\\?\$?({_NUMBER})[*$]*[,;]? (?!{_MORE}\b)[a-z]{{2,}}\b")
# A statement has lost the dollar signs at its ends.
_FORMULA = re.compile(r"\\\((.+?)\\\)|\\\[(.+?)\\\]|^([^$]*[^$ ])\$|(?<=\s)\$([^$]+)(?:\$|\Z)")
_LISTS = re.compile(r",? (?:(?:and|or) )?")
_LETTERED = re.compile(r"\(?([A-J])(?:\)?|\) (.+))")
# As mathematics, "east" and "seat" are the same product.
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
    """Compares mathematics with math-verify, in a process that ends itself when a comparison takes too long."""

    def __init__(self, *, timeout: float = DEFAULT_TIMEOUT) -> None:
        require("grade", "math_verify")
        self.timeout = timeout
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self._owner = os.getpid()

    def grade(self, response: object, *, gold: object, reply: str | None = None, truncated: bool = False) -> Verdict:
        """`reply` is for reasoning in a field of its own, and `truncated` for an output that hit its token limit."""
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
            # math-verify rounds to six places, at which all small numbers are alike.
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
                # After Ctrl-C, this verdict would be read as the next one's.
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
    """The number of `42 dollars`, or the first formula and those that are listed with it."""
    if number := _LEADING_NUMBER.match(statement):
        return number[1]
    formulas: list[re.Match[str]] = []
    for formula in _FORMULA.finditer(statement):
        if formulas and not _LISTS.fullmatch(statement, formulas[-1].end(), formula.start()):
            break
        formulas.append(formula)
    return ", ".join(next(filter(None, each.groups())) for each in formulas) or statement


def _answer_in(text: str, *, follows_reasoning: bool) -> str:
    """The last box, else the last `the answer is`. Prose may hold any number, so only a reply may mark none."""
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
