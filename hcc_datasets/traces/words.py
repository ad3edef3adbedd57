r"""Turn text into an array of integer word codes, so that text features can be computed for a whole trace at once.

Different spellings get one code: `\dfrac{3}{32}` and `3/32` are both the words 3 and 32. Each Chinese or Japanese
character is a word. Saved cutters depend on these codes, so what this module returns must never change.
"""

import re
import unicodedata
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import chain, count

import numpy as np


class Kind(IntEnum):
    WORD = 0
    NUMBER = 1
    SYMBOL = 2
    """A single letter or a sign such as `+`."""
    IDEOGRAPH = 3
    PUNCTUATION = 4
    """Includes `*` and `=`, because the same formula can be written with or without them."""
    LAYOUT = 5
    """LaTeX that only affects appearance, such as `\\left`."""
    BREAK = 6


_BREAK = "\0"
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
# A word, a LaTeX command, a number or one other character: "speed", "\sqrt", "1,200.50". Brackets and slashes are
# skipped.
_WORD = re.compile(
    r"[A-Za-z]{1,30}|\\[A-Za-z]{1,30}|\d{1,30}(?:(?:,|\{,\}|,\\!|\\,)\d{3}(?!\d)){0,9}(?:\.\d{1,30})?|\*\*|\\[,;:!]"
    rf"|[²³]|[^\W\d_a-zA-Z\u0370-\u03ff²³{_IDEOGRAPHS}]{{1,30}}|[^\s\\${{}}()\[\]_^/&（）]"
)
# A LaTeX command that only affects appearance: "\left"
_LAYOUT = re.compile(r"\\(?:[,;:!]|[dt]?frac|left|right|[bB]igg?|q?quad|displaystyle|circ|boxed|mbox|(?:text|math)\w*)")
# A fraction written as one character: "½"
_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")
# A character to remove from a number: the comma of "1,200"
_NOT_IN_A_NUMBER = re.compile(r"[^\d.]")
_COUNTS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_SAME_AS = {word: str(value) for value, word in enumerate(_COUNTS) if word != "one"} | {
    **dict.fromkeys(["times", "cdot", "×", "·"], "*"),
    **dict.fromkeys(["approx", "equals", "≈"], "="),
    **dict.fromkeys(["−", "–", "minus"], "-"),
    **dict.fromkeys(["infty", "infinity"], "∞"),
    **dict.fromkeys(["le", "leq"], "≤"),
    **dict.fromkeys(["ge", "geq"], "≥"),
    **{"sqrt": "√", "pm": "±", "plus": "+", "。": ".", "、": ",", "’": "'", "lambda": "λ"},
}
# Codes stay below this, so that a float32 holds them exactly. The code 0 is reserved for an absent word.
_CODES = 2**24


@dataclass(frozen=True)
class Words:
    """The words of one or more texts. Each array has one entry per word, in reading order."""

    codes: np.ndarray
    kinds: np.ndarray
    values: np.ndarray
    """A number's value, and NaN for other words."""
    owners: np.ndarray
    """The index of the text that the word is in."""
    texts: int

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Words":
        joined = _BREAK.join(text.replace(_BREAK, " ") for text in texts)
        found = _WORD.findall(_VULGAR_FRACTION.sub(_spelled_out, joined))
        firsts: dict[str, int] = {}
        first_of = np.fromiter(map(firsts.setdefault, found, count()), np.int64, len(found))
        rank = np.empty(len(found), np.int64)
        rank[list(firsts.values())] = np.arange(len(firsts))
        table = np.fromiter(chain.from_iterable(map(_describe, firsts)), float, 3 * len(firsts)).reshape(-1, 3)
        codes, kinds, values = table.T[:, rank[first_of]]
        words = cls(codes.astype(np.int64), kinds.astype(np.int8), values, np.cumsum(kinds == Kind.BREAK), len(texts))
        return words.where(words.kinds < Kind.LAYOUT)

    def where(self, chosen: np.ndarray | slice) -> "Words":
        return Words(self.codes[chosen], self.kinds[chosen], self.values[chosen], self.owners[chosen], self.texts)

    @cached_property
    def content(self) -> "Words":
        """Return these words without the punctuation."""
        return self.where(self.kinds < Kind.PUNCTUATION)

    @cached_property
    def edges(self) -> np.ndarray:
        """Return the boundaries between texts: text t has the words from `edges[t]` up to `edges[t + 1]`."""
        return np.searchsorted(self.owners, np.arange(self.texts + 1))

    @cached_property
    def is_repeat(self) -> np.ndarray:
        """Return, for each word, whether it has occurred before."""
        found = np.ones(len(self.codes), dtype=bool)
        found[self._tally[1]] = False
        return found

    def has(self, codes: np.ndarray) -> np.ndarray:
        """Return for each word whether it is one of `codes`."""
        distinct, _, kind_of, _ = self._tally
        return np.isin(distinct, codes)[kind_of]

    @cached_property
    def _tally(self) -> tuple[np.ndarray, ...]:
        return tally(self.codes)

    def text(self, index: int) -> "Words":
        return self.where(slice(self.edges[index], self.edges[index + 1]))

    def total(self, weights: np.ndarray) -> np.ndarray:
        """Return, for each text, the sum of its words' weights."""
        if weights.dtype == bool:
            return np.bincount(self.owners[weights], minlength=self.texts).astype(float)
        return np.bincount(self.owners, weights, self.texts)

    def grams(self, size: int) -> np.ndarray:
        """Return, for each word, a hash of the n-gram of `size` words that ends with it."""
        grams = self.codes.copy()
        for back in range(1, size):
            grams[back:] = grams[back:] * 1_000_003 + self.codes[:-back]
        return grams


def tally(codes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the distinct codes, where each first occurs, which of them each code is, and how often each occurs.

    `np.unique` gives the same, but needs a stable sort for it, which is several times slower.
    """
    order = np.argsort(codes)
    is_new = np.ones(len(codes), dtype=bool)
    is_new[1:] = np.diff(codes[order]) != 0
    starts, kind_of = np.flatnonzero(is_new), np.empty_like(order)
    kind_of[order] = np.cumsum(is_new) - 1
    first = np.minimum.reduceat(order, starts) if len(codes) else order
    return codes[order[starts]], first, kind_of, np.diff(starts, append=len(codes))


def codes_of(text: str) -> np.ndarray:
    return Words.of([text]).codes


def _spelled_out(fraction: re.Match[str]) -> str:
    return f" {unicodedata.normalize('NFKC', fraction[0])} ".replace("⁄", "/")


@lru_cache(maxsize=2**16)
def _describe(word: str) -> tuple[int, int, float]:
    """Return a word's code, its kind and its value."""
    if word == _BREAK or _LAYOUT.fullmatch(word):
        return 0, int(Kind.BREAK if word == _BREAK else Kind.LAYOUT), np.nan
    word = unicodedata.normalize("NFKC", word.removeprefix("\\"))
    # Single letters keep their case, because a capital may name a multiple-choice option.
    word = word.lower() if len(word) > 1 else word
    word = _SAME_AS.get(word) or _greek_letter(word)
    value = np.nan
    if word[0].isdecimal() and (digits := _NOT_IN_A_NUMBER.sub("", word)).count(".") < 2:
        word, value = digits.rstrip("0").rstrip(".") if "." in digits else digits, float(digits)
    return 1 + zlib.crc32(word.encode()) % (_CODES - 1), int(_kind(word, value)), value


def _greek_letter(word: str) -> str:
    try:
        return unicodedata.lookup(f"greek small letter {word}") if word.isascii() else word
    except KeyError:
        return word


def _kind(word: str, value: float) -> Kind:
    if not np.isnan(value):
        return Kind.NUMBER
    if "\u3040" <= word[0] <= "\u9fff":
        return Kind.IDEOGRAPH
    if word.isalpha():
        return Kind.WORD if len(word) > 1 else Kind.SYMBOL
    return Kind.SYMBOL if word in "+-√∞±<>≤≥" else Kind.PUNCTUATION
