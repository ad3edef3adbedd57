"""Which sentences put an answer forward, as against holding its characters by chance."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from hcc_datasets.traces.mentions import answer_parts, mention_pattern, normalise
from hcc_datasets.traces.options import choice_pattern, option_letter, option_text

_UNITS = "one two three four five six seven eight nine".split()  # noqa: SIM905
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()  # noqa: SIM905
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
_WORD_VALUES = {
    word: value for value, word in [*enumerate(_UNITS + _TEENS, 1), *zip(range(20, 100, 10), _TENS, strict=True)]
}
_NUMBER_WORD = re.compile(
    rf"\b(?:({'|'.join(_TENS)})(?:[- ]({'|'.join(_UNITS)}))?|({'|'.join(_TEENS)}))\b"
    r"|(?:(?<=\bis )|(?<=\bbe )|(?<='s )|(?<=\bexactly )|(?<=\bjust ))(one)\b(?! of\b)",
    re.I | re.ASCII,
)
_ANSWER_TAG = re.compile(r"</?answer>", re.I)
_HALF = re.compile(r"\b(?:one|a)[- ]half\b", re.I)
_NUMBER = re.compile(
    r"(?<![\d.^√/])(?P<sign>-)?(?:(?P<whole>\d{1,9}) (?=\d{1,3}/\d))?"
    r"(?P<top>\d{1,30}(?:\.\d{1,30})?|\.\d{1,30})(?:/(?P<bottom>[1-9]\d{0,30}))?(?![./]?\d)"
)
_IN_A_FORMULA_BEFORE = re.compile(
    r"(?:[+*/^√<>≤≥]|(?<![a-z]{2})-|\b(?:step|case|part|figure|mod|modulo|(?:ied|ded|ply|ide|ble) by) )$"
)
_IN_A_FORMULA_AFTER = re.compile(r"[+*/^√<>≤≥=π!]|-(?![a-z]{3})|[a-z](?![a-z])|(?:st|nd|rd|th)\b")
_AS_RESULT = re.compile(r"(?:[=≈:]|\b(?:is|be|are|was|get|gives?|equals?|leaves|to|boxed|just|exactly)|'s) ?$")
_WORD = re.compile(r"[^\W\d_]+|\d+")
_CLAIMS = re.compile(r"\banswer(?!s? (?:choices|options))|\bresult|\\boxed", re.I)
_UNIT_OR_BASE = re.compile(r"\\mbox\{[^{}]*\}(?:\^\d)?|(?<=\d)_\{?\d+\}?$")
_PLUS_MINUS = re.compile(r"±([\d./]{1,30})")
_REACH = 24
_LONGEST_UNIT = 12
_SHORTEST_ROUNDING = 3


def plain(text: str) -> str:
    """`normalise`, with numbers in words as digits."""

    def digits(match: re.Match[str]) -> str:
        return str(sum(_WORD_VALUES[word.lower()] for word in match.groups() if word))

    text = _NUMBER_WORD.sub(digits, _HALF.sub("1/2", _ANSWER_TAG.sub(": ", text)))
    return _PLUS_MINUS.sub(r" \1, -\1", normalise(text))


def value_of(text: str) -> Fraction | None:
    """The number that normalised text is, if it is one."""
    match = _NUMBER.fullmatch(text)
    return _value(match) if match else None


@dataclass(frozen=True)
class Target:
    """An answer to look for in the reasoning about `question`."""

    answer: str
    question: str

    @cached_property
    def letter(self) -> str:
        letter = option_letter(self.answer)
        return letter if letter and option_text(self.question, letter) else ""

    @cached_property
    def parts(self) -> list[str]:
        """For multiple choice, those of the option's text."""
        text = option_text(self.question, self.letter) if self.letter else self.answer
        return list(dict.fromkeys(answer_parts(plain(_UNIT_OR_BASE.sub("", text)))))

    @cached_property
    def is_in_question(self) -> bool:
        return bool(self.parts) and all(any(self._find(part, self._plain_question)) for part in self.parts)

    def is_stated(self, sentence: str, *, is_claim: bool = False) -> bool:
        """With `is_claim`, the sentence's words already say that it puts something forward."""
        if self.letter:
            return bool(
                choice_pattern(self.letter).search(sentence) or (_CLAIMS.search(sentence) and self.is_held(sentence))
            )
        text = plain(sentence)
        found = [[match for match in self._find(part, text) if self._stands_alone(match)] for part in self.parts]
        if not found or not all(found):
            return False
        if not self.is_in_question or "\\boxed" in sentence:
            return True
        says_answer = bool(_CLAIMS.search(sentence))
        return any(not self._is_copied(match, says_answer, is_claim) for match in found[-1])

    def is_held(self, text: str) -> bool:
        """Whether `text` has the answer at all, in any spelling."""
        text = plain(text)
        return bool(self.parts) and all(any(self._find(part, text)) for part in self.parts)

    def without(self, text: str) -> str:
        """Plain `text` with a `#` in the place of each mention."""
        for part in self.parts:
            edges = [0, *(edge for match in self._find(part, text) for edge in match.span()), len(text)]
            text = "#".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        return text

    @cached_property
    def _plain_question(self) -> str:
        return plain(self.question)

    def _find(self, part: str, text: str) -> Iterator[re.Match[str]]:
        value = value_of(part)
        if value is None:
            return mention_pattern(part).finditer(text)
        return (match for match in _NUMBER.finditer(text) if _is_same(match, value))

    def _stands_alone(self, match: re.Match[str]) -> bool:
        """The 2 of `2x + 1` or of `case 2` is a part of something else."""
        before = match.string[max(0, match.start() - _REACH) : match.start()]
        is_bound = len(self.parts) > 1
        return is_bound or not (
            _IN_A_FORMULA_BEFORE.search(before) or _IN_A_FORMULA_AFTER.match(match.string, match.end())
        )

    def _is_copied(self, match: re.Match[str], says_answer: bool, is_claim: bool) -> bool:
        """Where the question holds the answer too, a mention must be worded as a result, and not as the question is."""
        as_result = _AS_RESULT.search(match.string, max(0, match.start() - _REACH), match.start())
        if as_result and says_answer:
            return False
        ends_sentence = len(match.string[match.end() : match.end() + _REACH].strip(" .")) <= _LONGEST_UNIT
        return not (is_claim or (as_result and ends_sentence)) or bool(_neighbours(match) & self._question_neighbours)

    @cached_property
    def _question_neighbours(self) -> set[tuple[str, str]]:
        return {pair for match in self._find(self.parts[-1], self._plain_question) for pair in _neighbours(match)}


def _neighbours(match: re.Match[str]) -> set[tuple[str, str]]:
    before = _WORD.findall(match.string, max(0, match.start() - _REACH), match.start())[-1:]
    after = _WORD.findall(match.string, match.end(), match.end() + _REACH)[:1]
    return {*(("before", word) for word in before), *(("after", word) for word in after)}


def _value(match: re.Match[str]) -> Fraction:
    size = Fraction(match["top"]) / int(match["bottom"] or 1) + int(match["whole"] or 0)
    return -size if match["sign"] else size


def _is_same(match: re.Match[str], value: Fraction) -> bool:
    """Equal, or a decimal that rounds it to three places or more."""
    places = len(match["top"].partition(".")[2])
    slack = Fraction(1, 2 * 10**places) if places >= _SHORTEST_ROUNDING and not match["bottom"] else 0
    return abs(_value(match) - value) <= slack
