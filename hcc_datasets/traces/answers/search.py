"""Find the parts of a trace's answer in its reasoning, even if the reply does not put the answer in a box.

Saved cutters read text features that are built on this module, so its results must never change.
"""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hcc_datasets.traces.answers.choices import option_letter, option_text
from hcc_datasets.traces.answers.marked import LONGEST_ANSWER, every_box
from hcc_datasets.traces.trace import Trace, once_per_trace
from hcc_datasets.traces.words import Kind, Words, codes_of

# A label, with the answer on the same line or the next: "**Final result**\n\n12 kg" or "答：12千克。"
_ANNOUNCED = re.compile(
    r"(?:(?:answer|result|conclusion)s?[* ]{0,3}[:>\n]|<solution>|答案|答[*]{0,2}[：:]|结论|最终结果|答え)"
    r"[\s*:：#是为\\\[$]{0,20}([^\n]{1,200})",
    re.I,
)
# Bold text: "**12 kg**"
_BOLD = re.compile(r"\*\*([^*\n]{1,120})\*\*")
# Bold text that is a heading and not an answer: "Step 2", "第2步" or "Total cost:"
_HEADING = re.compile(r"step|part|case|method|步|方法|^\W*\d\d?[.、)](?!\d)|[:：]\W*$", re.I)
# The end of a sentence: the full stop of "It is 4. Next"
_SENTENCE_END = re.compile(r"[.!?](?:\s|$)|[。！？\n]")
# Any digit: "7"
_DIGIT = re.compile(r"\d")
_SEPARATORS, _EQUALS = codes_of(", ; and or"), codes_of("=")[0]
_MOST_PARTS = 12
_NEAR = 0.005
_FEWEST_WORDS_OF_A_FORMULA = 4
_MOST_OF_A_FORMULA = 0.7


class StatedAnswer(NamedTuple):
    text: str
    form: str
    """How the trace marks it: "box", "statement", "heading", "bold", or "none" for the reply's last sentence."""
    letter: str = ""


@dataclass(frozen=True)
class Matches:
    """Where an answer appears. The tables have a row for each sentence and a column for each part of the answer."""

    answer: StatedAnswer
    parts: list[Words]
    exact: np.ndarray
    rounded: np.ndarray
    """Whether the sentence has a number that rounds to the part's value, or is within half a per cent of it."""
    overlap: np.ndarray
    """The share of the part's words and word pairs that the sentence holds."""
    names_letter: np.ndarray
    is_answer: np.ndarray
    """For each word of the reasoning, whether it is the last word of a mention of the answer."""

    @cached_property
    def reached(self) -> np.ndarray:
        """Return, for each sentence and part, whether the sentence contains the part in any spelling."""
        is_formula = np.array([len(part.codes) >= _FEWEST_WORDS_OF_A_FORMULA for part in self.parts], dtype=bool)
        is_similar = is_formula & (self.overlap >= _MOST_OF_A_FORMULA)
        return self.exact | self.rounded | is_similar | self.names_letter[:, None]


@once_per_trace
def stated_answer(trace: Trace) -> StatedAnswer:
    """Return the answer that the reply marks or, failing that, the text that most likely holds it."""
    if letter := option_letter(trace.answer):
        return StatedAnswer(
            option_text(trace.question, letter), "box" if "\\boxed" in trace.reply else "statement", letter
        )
    if boxes := every_box(trace.reply):
        listed = dict.fromkeys(box.text[:LONGEST_ANSWER] for box in boxes[-_MOST_PARTS:])
        return StatedAnswer("; ".join(listed), "box")
    if trace.answer:
        return StatedAnswer(trace.answer, "box" if "\\boxed" in trace.reasoning else "statement")
    if announced := _ANNOUNCED.findall(trace.reply):
        text = ["", *_bold(announced[-1])][-1] or announced[-1]
        letter = option_letter(text.partition("<")[0])
        return StatedAnswer(option_text(trace.question, letter) if letter else text, "heading", letter)
    if bold := _bold(trace.reply):
        opening = _bold(_SENTENCE_END.split(trace.reply, 1)[0])
        return StatedAnswer((opening or list(filter(_DIGIT.search, bold)) or bold)[-1], "bold")
    sentences = [text for text in _SENTENCE_END.split(trace.reply) if text.strip()]
    return StatedAnswer(["", *(list(filter(_DIGIT.search, sentences)) or sentences)][-1][-LONGEST_ANSWER:], "none")


@once_per_trace
def find_matches(trace: Trace) -> Matches:
    answer, words = stated_answer(trace), trace.words
    parts = _parts(answer, trace.question)
    content, places = words.content, np.flatnonzero(words.kinds < Kind.PUNCTUATION)
    exact, rounded = np.zeros((2, words.texts, len(parts)), dtype=bool)
    overlap, is_answer = np.zeros(exact.shape), np.zeros(len(words.codes), dtype=bool)
    values = _values(words)
    # An option whose text the question does not list is found by its letter alone.
    for column, part in enumerate(parts if answer.text else ()):
        ends = places[_ends_of(part.codes, content.codes)]
        near = _near(part, values)
        exact[words.owners[ends], column] = rounded[words.owners[near], column] = True
        is_answer[ends] = is_answer[near] = True
        overlap[:, column] = _overlap(part, content)
    is_letter = _is_letter(answer.letter, words)
    return Matches(answer, parts, exact, rounded, overlap, words.total(is_letter) > 0, is_answer | is_letter)


def _bold(text: str) -> list[str]:
    return [found for found in _BOLD.findall(text) if not _HEADING.search(found)]


def _parts(answer: StatedAnswer, question: str) -> list[Words]:
    """Split an answer into values without names or units: `x = 2, y = 3 cm` gives `2` and `3`."""
    words = Words.of([answer.text or answer.letter])
    part_of = np.cumsum(np.isin(words.codes, _SEPARATORS))
    parts: list[Words] = []
    for index in np.unique(part_of)[-_MOST_PARTS:]:
        part = words.where((part_of == index) & ~np.isin(words.codes, _SEPARATORS))
        part = part.where(slice(max(np.flatnonzero(part.codes == _EQUALS), default=0), None)).content
        numbers = np.flatnonzero(part.kinds == Kind.NUMBER)
        is_prose = (part.kinds == Kind.WORD) | (part.kinds == Kind.IDEOGRAPH)
        if len(numbers) and answer.form != "box" and is_prose.sum() > 1:
            # If the answer is written as a sentence, its value is the last number that is not in the question.
            fresh = numbers[~np.isin(part.codes[numbers], codes_of(question))]
            part = part.where((fresh if len(fresh) else numbers)[-1:])
        elif len(numbers) and is_prose[numbers[-1] + 1 :][:1].all():
            part = part.where(slice(numbers[-1] + 1))
        parts.append(part)
    return list({part.codes.tobytes(): part for part in parts if len(part.codes)}.values())


def _ends_of(part: np.ndarray, codes: np.ndarray) -> np.ndarray:
    ends = np.flatnonzero(codes[len(part) - 1 :] == part[-1]) + len(part) - 1
    for back in range(1, len(part)):
        ends = ends[codes[ends - back] == part[-1 - back]]
    return ends


def _values(words: Words) -> np.ndarray:
    """Return two rows: each word's value, and its value as the denominator of a fraction."""
    with np.errstate(all="ignore"):
        return np.stack([words.values, np.append(np.nan, words.values[:-1])[: len(words.values)] / words.values])


def _near(part: Words, values: np.ndarray) -> np.ndarray:
    """Return the indices of the words whose value is close to `part`, if that is a number or a fraction."""
    numbers = part.values[part.kinds == Kind.NUMBER]
    if len(numbers) < len(part.codes) - 1 or not len(numbers) or not numbers[:2].all():
        return np.empty(0, dtype=np.int64)
    is_fraction = len(numbers) == 2
    target = numbers[0] / numbers[1] if is_fraction else numbers[0]
    distance = np.abs(values[: 1 if target.is_integer() else 2] - target)
    # 999.8 may be a rounding of 1,000, but 1,001 is not. An answer with few digits, such as 5.8, also matches 5.83.
    is_near = (distance <= _NEAR * target) & ((distance < 1) | (target >= 10_000))
    if not is_fraction and not target.is_integer() and len(digits := f"{target:.12f}".strip("0.")) > 1:
        is_near |= distance <= 0.5 * 10.0 ** (math.floor(math.log10(target)) + 1 - len(digits.replace(".", "")))
    return np.flatnonzero(is_near.any(0))


def _overlap(part: Words, content: Words) -> np.ndarray:
    shares = []
    for size in range(1, min(2, len(part.codes)) + 1):
        wanted, grams = np.unique(part.grams(size)[size - 1 :]), content.grams(size)
        slots = np.searchsorted(wanted, grams).clip(max=len(wanted) - 1)
        found = wanted[slots] == grams
        pairs = np.unique(content.owners[found] * len(wanted) + slots[found])
        shares.append(np.bincount(pairs // len(wanted), minlength=content.texts) / len(wanted))
    return np.mean(shares, axis=0)


def _is_letter(letter: str, words: Words) -> np.ndarray:
    if not letter:
        return np.zeros(len(words.codes), dtype=bool)
    found = words.codes == codes_of(letter)[0]
    if letter in "AI":
        # "A" and "I" before a word or an apostrophe are English words ("I'll"), except in phrases like "A is correct".
        follows = np.roll(words.codes, -1)
        is_word = (np.roll(words.kinds, -1) == Kind.WORD) & ~np.isin(follows, codes_of("is seems matches"))
        found &= ~is_word & (follows != codes_of("'")[0])
    return found
