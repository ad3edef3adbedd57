"""Check a response's final answer against the gold (known correct) answer, from any thread and with a time limit."""

import json
import os
import re
import subprocess
import sys
import threading
import time
import weakref
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import Any

from hcc_datasets.errors import HCCError, require
from hcc_datasets.grading.extraction import answers_in
from hcc_datasets.grading.notation import readings, with_usual_notation
from hcc_datasets.rows import as_text, is_text
from hcc_datasets.traces.answers.choices import option_letter
from hcc_datasets.traces.answers.marked import bare_answer
from hcc_datasets.traces.delimiters import is_tagged, reply_of
from hcc_datasets.traces.markup import without_stops
from hcc_datasets.traces.trace import MAX_CHARACTERS

DEFAULT_TIMEOUT = 5.0
# A plain decimal, such as "-3.5" or ".5".
_DECIMAL = r"-?(?:\d+(?:\.\d+)?|\.\d+)"
# A multiple-choice answer, with or without the option's text, such as "B" or "(B) 42".
_LETTERED = re.compile(r"\(?([A-J])(?:\)?|\) (.+))")
# An answer in words, such as "north east". Compared as text, since math-verify reads "east" and "seat" as equal.
_WORDS = re.compile(r"[^\W\d_]{3,}(?:[ -][^\W\d_]+)*|no", re.I)
_ROUNDING = Decimal("5e-7")


class Verdict(Enum):
    CORRECT = "correct"
    WRONG = "wrong"
    NO_ANSWER = "no_answer"
    UNFINISHED = "unfinished"
    """The reasoning never closes."""
    TRUNCATED = "truncated"
    """Generation stopped at its token limit."""
    BAD_GOLD = "bad_gold"
    TIMEOUT = "timeout"
    GRADER_ERROR = "grader_error"
    NO_GOLD = "no_gold"
    """Given by `hcc eval` to outputs that it measures without grading."""


# The grader could not tell whether these are right.
UNDECIDED = (Verdict.BAD_GOLD, Verdict.TIMEOUT, Verdict.GRADER_ERROR)


class Grader:
    """Grades responses. math-verify runs in a separate process, which exits if a comparison exceeds `timeout`."""

    def __init__(self, *, timeout: float = DEFAULT_TIMEOUT) -> None:
        require("grade", "math_verify")
        self.timeout = timeout
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self._owner, self._limit = os.getpid(), timeout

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
        is_reply = reply is not None or is_tagged(str(response))
        answers = answers_in(without_stops(after).replace("−", "-"), expected, follows_reasoning=is_reply)
        verdicts = []
        for answer in answers:
            verdicts.append(self._compare(answer, expected.replace("−", "-")))
            if verdicts[-1] is Verdict.CORRECT:
                return Verdict.CORRECT
        return verdicts[0] if verdicts else Verdict.NO_ANSWER

    def _compare(self, answer: str, gold: str) -> Verdict:
        if option := _LETTERED.fullmatch(gold):
            letter = option_letter(answer.upper() if len(answer) <= len("(a)") else answer)
            if not letter and option[2]:
                return self._compare(answer, option[2])
            same = letter == option[1]
        elif _WORDS.fullmatch(gold) and with_usual_notation(gold) == gold:
            same = answer.strip(".").casefold() == gold.casefold()
        elif re.fullmatch(_DECIMAL, answer) and re.fullmatch(_DECIMAL, gold):
            # math-verify rounds to six places, which would make all very small numbers equal.
            same = abs(Decimal(answer) - Decimal(gold)) <= min(_ROUNDING, abs(Decimal(gold)) / 1000)
        elif answer.split() == gold.split():
            same = True
        else:
            verdicts = [self._ask(*pair) for pair in dict.fromkeys(zip(readings(answer), readings(gold), strict=True))]
            return Verdict.CORRECT if Verdict.CORRECT in verdicts else verdicts[0]
        return Verdict.CORRECT if same else Verdict.WRONG

    def _ask(self, answer: str, gold: str) -> Verdict:
        with self._lock:
            if self._process is None or self._process.poll() is not None or self._owner != os.getpid():
                self._process, self._owner, self._limit = self._start(), os.getpid(), self.timeout
            process: Any = self._process
            start = time.monotonic()
            try:
                print(json.dumps([answer, gold]), file=process.stdin, flush=True)
                if verdict := process.stdout.readline().strip():
                    return Verdict(verdict)
            except BrokenPipeError:
                process.kill()
            except BaseException:
                # After Ctrl-C, the unread verdict would be mistaken for the result of the next comparison.
                process.kill()
                process.wait()
                raise
            process.wait()
            # The worker ends itself at the time limit. If it ended sooner, it crashed or was killed.
            return Verdict.TIMEOUT if time.monotonic() - start >= self._limit else Verdict.GRADER_ERROR

    def _start(self) -> subprocess.Popen[str]:
        command = [sys.executable, "-m", "hcc_datasets.grading.worker", str(self.timeout)]
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        process: Any = subprocess.Popen(
            command, text=True, env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}, **pipes
        )
        weakref.finalize(self, _stop, process, os.getpid())
        if not process.stdout.readline():
            raise HCCError('math-verify does not start. Run python -c "import math_verify" to see why.')
        return process

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.timeout,)


def _stop(process: subprocess.Popen[str], owner: int) -> None:
    if owner == os.getpid():
        process.kill()
        with suppress(BrokenPipeError):
            process.communicate()


def _restore(timeout: float) -> Grader:
    return Grader(timeout=timeout)
