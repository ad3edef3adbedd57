"""Tell sentences that state an answer from sentences that contain the same characters by chance."""

import re
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from hcc_datasets.traces.answers.choices import choice_pattern, option_letter, option_text
from hcc_datasets.traces.answers.number_words import telltales
from hcc_datasets.traces.answers.spelling import answer_parts, mention_pattern, normalise

# An integer, a decimal or a fraction: "-3", "0.25" or "3 1/2"
_NUMBER = re.compile(
    r"(?<![\d.^√/])(?P<sign>-)?(?:(?P<whole>\d{1,9}) (?=\d{1,3}/\d))?"
    r"(?P<top>\d{1,30}(?:\.\d{1,30})?|\.\d{1,30})(?:/(?P<bottom>[1-9]\d{0,30}))?(?![./]?\d)"
)
# Text before a number that makes it part of a formula or a label: "x+" or "step "
_IN_A_FORMULA_BEFORE = re.compile(
    r"(?:[+*/^√<>≤≥]|(?<![a-z]{2})-|\b(?:step|case|part|figure|mod|modulo|(?:ied|ded|ply|ide|ble) by) )$"
)
# Text after a number that makes it part of a formula or an ordinal: "+1" or "th"
_IN_A_FORMULA_AFTER = re.compile(r"[+*/^√<>≤≥=π!]|-(?![a-z]{3})|[a-z](?![a-z])|(?:st|nd|rd|th)\b")
# Text that presents what follows as a result: "the total is "
_AS_RESULT = re.compile(r"(?:[=≈:]|\b(?:is|be|are|was|get|gives?|equals?|leaves|to|boxed|just|exactly)|'s) ?$")
# A run of letters or of digits: "apples"
_WORD = re.compile(r"[^\W\d_]+|\d+")
# A word that says that the sentence is about the answer: "the result"
_CLAIMS = re.compile(r"\banswer(?!s? (?:choices|options))|\bresult|\\boxed", re.I)
# A unit, or the base of a numeral: "\mbox{ cm}^2", or the subscript of "101_2"
_UNIT_OR_BASE = re.compile(r"\\mbox\{[^{}]*\}(?:\^\d)?|(?<=\d)_\{?\d+\}?$")
# A number with a one-letter unit, which `answer_parts` does not remove: "3.99 n" or "2.4 j/k"
_WITH_UNIT = re.compile(r"(-?[\d./]+(?:\*10\^-?\d+)?) [a-zμω][a-z /]*(?:\^-?\d)?")
# An article at the start of an answer, as in "the river"
_ARTICLE = re.compile(r"^(?:an?|the) (?=[a-z]{3})")
# The numbers and words of a formula: "3", "13" and "x" in "3√13+x".
_ATOM = re.compile(r"\d+(?:\.\d+)?|[a-z]+|[π√∞]")
# A number or word that `normalise` leaves unchanged: "13" in "3√13", or "river" in "a river"
_LASTING = re.compile(r"(?<![\d.])\d{1,9}(?![\d.])|[a-z]{4,}")
_REACH = 24
_LONGEST_UNIT = 12
_SHORTEST_ROUNDING = 3
_LONGEST_ROUNDING = 12
# `normalise` turns these into digits too, so a sentence with one of them may hold a digit of a formula.
_POWERS = ["squared", "cubed", "half", "third", "quarter", *"⁰¹²³⁴⁵⁶⁷⁸⁹"]


def value_of(text: str) -> Fraction | None:
    """Return the value of normalised `text`, or None if it is not a single number."""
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
        """Return the normalised values that the answer lists. For multiple choice, they come from the option's text."""
        parts = (
            _ARTICLE.sub("", part)
            for part in answer_parts(normalise(_UNIT_OR_BASE.sub("", self._text), number_words=True))
        )
        return list(dict.fromkeys(match[1] if (match := _WITH_UNIT.fullmatch(part)) else part for part in parts))

    @cached_property
    def values(self) -> list[Fraction | None]:
        """Return the value of each part, or None for a part that is not a number."""
        return [value_of(part) for part in self.parts]

    @cached_property
    def plain_question(self) -> str:
        return normalise(self.question, number_words=True)

    @cached_property
    def is_in_question(self) -> bool:
        return bool(self._question_mentions) and all(self._question_mentions)

    def may_be_in(self, sentence: str) -> bool:
        """Return False if `sentence` cannot hold the answer. This rules out most sentences without normalising them."""
        lowered = sentence.lower()
        return all(any(map(lowered.__contains__, strings)) for strings in self._telltales)

    def is_stated(self, sentence: str, *, is_claim: bool = False) -> bool:
        """Return whether `sentence` states the answer, and does not merely use it in a formula or copy the question.

        Pass `is_claim` if the sentence is already known to assert a result, so that it need not be worded like one.
        """
        if self.letter:
            is_chosen = self.letter in sentence and self._choice.search(sentence)
            if is_chosen:
                return True
            return bool(self.may_be_in(sentence) and _CLAIMS.search(sentence) and self.is_held(sentence))
        if not self.may_be_in(sentence):
            return False
        found = [
            list(filter(self.stands_alone, matches))
            for matches in self.mentions(normalise(sentence, number_words=True))
        ]
        if not found or not all(found):
            return False
        if not self.is_in_question or "\\boxed" in sentence:
            return True
        says_answer = bool(_CLAIMS.search(sentence))
        return any(not self._is_copied(match, says_answer, is_claim) for match in found[-1])

    def is_held(self, text: str) -> bool:
        """Return whether `text` contains every part of the answer, in any spelling and any role."""
        return bool(self.parts) and all(self.mentions(normalise(text, number_words=True)))

    def without(self, text: str) -> str:
        """Return normalised `text` with each mention of the answer replaced by `#`."""
        return masked(text, [match for matches in self.mentions(text) for match in matches])

    def mentions(self, text: str) -> list[list[re.Match[str]]]:
        """Return the matches of each part in normalised `text`. Its numbers are parsed once for all parts."""
        found = defaultdict(list)
        for match in _NUMBER.finditer(text) if self._spellings else ():
            # Whole numbers are most of the work, and `int` is much quicker than `Fraction`.
            number = int(match[0]) if match[0].isdecimal() else self._spellings.get(match[0]) or _value(match)
            found[number].append(match)
        return [
            list(self._patterns[part].finditer(text)) if value is None else found[value]
            for part, value in zip(self.parts, self.values, strict=True)
        ]

    def scattered_mentions(self, text: str) -> list[re.Match[str]]:
        """Find the answer's numbers and letters if normalised `text` has them all, as "5 out of 18" does for 5/18."""
        found = [match for match in _ATOM.finditer(text) if match[0] in self._atoms]
        # An answer made only of words is not matched this way, because its words co-occur by chance too often.
        is_whole = len({match[0] for match in found}) == len(self._atoms) > 1
        return found if is_whole and not all(map(str.isalpha, self._atoms)) else []

    def shared_neighbours(self, match: re.Match[str]) -> int:
        """Count the words next to a mention, 0 to 2, that are next to the answer in the question too."""
        return len(_neighbours(match) & self._question_neighbours)

    @cached_property
    def _text(self) -> str:
        return option_text(self.question, self.letter) if self.letter else self.answer

    @cached_property
    def _choice(self) -> re.Pattern[str]:
        return choice_pattern(self.letter)

    @cached_property
    def _patterns(self) -> dict[str, re.Pattern[str]]:
        return {part: mention_pattern(part) for part in self.parts if part not in self._spellings}

    @cached_property
    def _atoms(self) -> set[str]:
        return set(_ATOM.findall(" ".join(self.parts)))

    @cached_property
    def _spellings(self) -> dict[str, Fraction]:
        """Map each numeric part, and each decimal that is a rounding of it, to the part's value."""
        numeric = {part: value for part, value in zip(self.parts, self.values, strict=True) if value is not None}
        return {rounded: value for value in numeric.values() for rounded in _roundings(value)} | numeric

    @cached_property
    def _telltales(self) -> list[list[str]]:
        """Return the lists that `may_be_in` tests. A sentence that holds the answer has a string from each list."""
        lists = []
        for part, value in zip(self.parts, self.values, strict=True):
            if value is None:
                # Normalising drops brackets, which can join two numbers or words into one that no raw sentence has.
                runs = [run for run in _LASTING.findall(part) if run in self._text.lower()]
                lists += [telltales(int(run)) + _POWERS if run.isdecimal() else [run] for run in runs]
            elif value.denominator == 1:
                lists.append(telltales(abs(value.numerator)))
        return lists

    @cached_property
    def _question_mentions(self) -> list[list[re.Match[str]]]:
        return self.mentions(self.plain_question)

    def stands_alone(self, match: re.Match[str]) -> bool:
        """Return whether a mention is a value of its own, unlike the 2 in `2x + 1` or in `case 2`."""
        before = match.string[max(0, match.start() - _REACH) : match.start()]
        is_bound = len(self.parts) > 1
        return is_bound or not (
            _IN_A_FORMULA_BEFORE.search(before) or _IN_A_FORMULA_AFTER.match(match.string, match.end())
        )

    def _is_copied(self, match: re.Match[str], says_answer: bool, is_claim: bool) -> bool:
        """Return whether a mention seems to be copied from the question, which also contains the answer.

        It is not a copy if it is worded as a result, and the sentence either says "answer" (or the like) or puts
        different words next to it than the question does.
        """
        as_result = _AS_RESULT.search(match.string, max(0, match.start() - _REACH), match.start())
        if as_result and says_answer:
            return False
        ends_sentence = len(match.string[match.end() : match.end() + _REACH].strip(" .")) <= _LONGEST_UNIT
        is_asserted = is_claim or (as_result and ends_sentence)
        return not is_asserted or self.shared_neighbours(match) > 0

    @cached_property
    def _question_neighbours(self) -> set[tuple[str, str]]:
        return {pair for match in self._question_mentions[-1] for pair in _neighbours(match)}


def masked(text: str, matches: list[re.Match[str]]) -> str:
    """Return `text` with a `#` in the place of each match."""
    edges = [0, *(edge for span in sorted(match.span() for match in matches) for edge in span), len(text)]
    return "#".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _neighbours(match: re.Match[str]) -> set[tuple[str, str]]:
    before = _WORD.findall(match.string, max(0, match.start() - _REACH), match.start())[-1:]
    after = _WORD.findall(match.string, match.end(), match.end() + _REACH)[:1]
    return {*(("before", word) for word in before), *(("after", word) for word in after)}


def _value(match: re.Match[str]) -> Fraction:
    size = Fraction(match["top"]) / int(match["bottom"] or 1) + int(match["whole"] or 0)
    return -size if match["sign"] else size


def _roundings(value: Fraction) -> list[str]:
    """Return the roundings that count as `value`: those with at least three decimal places or significant digits."""
    if value.denominator == 1:
        return []
    decimals = [f"{float(value):.{places}f}" for places in range(1, _LONGEST_ROUNDING + 1)]
    return [
        decimal
        for places, decimal in enumerate(decimals, 1)
        if places >= _SHORTEST_ROUNDING or len(decimal.replace(".", "").lstrip("-0")) >= _SHORTEST_ROUNDING
    ]
