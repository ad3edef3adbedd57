r"""Recognise an answer under another spelling: `\dfrac{3}{32}` in a box is `3/32` in the prose."""

import re
import unicodedata

from hcc_datasets.traces.answers.number_words import with_digits

_SYMBOLS = {"pi": "π", "sqrt": "√", "infty": "∞", "infinity": "∞", "pm": "±", "leq": "≤", "geq": "≥", "theta": "θ"}
# "one" is left out, because in prose it is seldom a number.
_COUNTS = ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
_SYMBOLS |= {"zero": "0"} | {word: str(count) for count, word in enumerate(_COUNTS, start=2)}
_CHARACTERS = str.maketrans({"−": "-", "–": "-", "⁄": "/", "×": "*", "·": "*"})
# An exponent in superscript characters: "⁻²"
_SUPERSCRIPT = re.compile(r"[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+")
# `normalise` applies these in order. For example, "\frac{3}{4}" becomes `3/4`.
_REWRITES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\\(?:begin|end)\{[a-z*]{1,30}\}", " "),
        (r"\\\\|&", ", "),
        (r"\^\{?\\circ\}?|\\(?:left|right|displaystyle|q?quad|boxed|text[a-z]*|math[a-z]+)(?![a-z])", ""),
        (r"(?<=\d)(?:,\\!|\{,\}|\\,|,)(?=\d{3}(?!\d))", ""),
        (r"\\(?:cdot|times)(?![a-z])", "*"),
        (r"\\[dt]?frac ?(\d) ?(\d)", r" \1/\2"),
        (r"\\[dt]?frac", " "),
        (r"\}\{", "/"),
        (r"\\[,;:! ]", " "),
        (r"[\\${}()\[\]°%_]|\*\*", ""),
        (r"(?<!\d)(?<!\d )\*|\*(?! ?\d)", " "),
        (r"\s\s+|[^\S ]", " "),
        (r" (?:(?<=[^\w.,] )|(?=[^\w.,]|π))", ""),
        (r"(?<=\d)(?:\.0+|(\.\d{0,30}[1-9])0+)(?!\d)", r"\1"),
    )
)
# A word that `_SYMBOLS` replaces: "pi"
_SYMBOL = re.compile(rf"(?<![a-z])({'|'.join(_SYMBOLS)})(?![a-z])")
# An integer or a decimal: "3.14"
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
# A number with an optional denominator: "3/4"
_VALUE = re.compile(r"(?<![\d.])(\d{1,30}(?:\.\d{1,30})?)(?:/(\d{1,30}))?(?!\d)")
# A number followed by its unit: "12 cm^2"
_WITH_UNIT = re.compile(r"(-?[\d./]+)(?:(?: [a-z]{2,}|/[a-z]+)(?:\^\d)?)+")
# Punctuation or a tag that would be misread as part of the number after it: "...42", "it is - 42" or "<answer>42"
_PAUSE = re.compile(r"</?answer>|\.\.\.|…|(?<=[a-z]{2}) [-–] ")
# A number with both signs: "±3"
_PLUS_MINUS = re.compile(r"±([\d./]{1,30})")
# A long run of what may be combining marks. Normalising sorts such a run in quadratic time, so it is done in pieces.
_MANY_MARKS = re.compile(r"([^\x00-\x7f\w]{64})")


def normalise(text: str, *, number_words: bool = False) -> str:
    """Reduce LaTeX, Markdown and plain mathematics to one spelling. The result is for comparing, never for output.

    With `number_words`, "two hundred and five" also becomes "205". The result without that option must never change,
    because saved cutters read text features that are built on it.
    """
    if number_words:
        return _PLUS_MINUS.sub(r" \1, -\1", normalise(with_digits(_PAUSE.sub(": ", text.lower()))))
    if not text.isascii():
        pieces = _MANY_MARKS.split(_SUPERSCRIPT.sub(r"^\g<0>", text))
        text = "".join(unicodedata.normalize("NFKC", piece) for piece in pieces).translate(_CHARACTERS)
    text = text.lower()
    text = _SYMBOL.sub(lambda match: _SYMBOLS[match[1]], text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text.strip()


def answer_parts(answer: str) -> list[str]:
    """Return the normalised values in an answer, without names or units: `x = 2, y = 3 cm` gives `2` and `3`."""
    parts = (part.rpartition("=")[2].strip(" .") for part in re.split(r"[,;]| and | or ", normalise(answer)))
    return [match[1] if (match := _WITH_UNIT.fullmatch(part)) else part for part in parts if part]


def mention_pattern(part: str) -> re.Pattern[str]:
    """Return a pattern for `part` in normalised text. `12` does not match inside `120`, `0.12` or `12/5`."""
    is_word = part[0].isalpha() and part[0] != "π"
    before = r"(?<![\d/^√])(?<!\d\.)" if part[0].isdigit() else r"(?<![a-z])" if is_word else ""
    after = r"(?![./]?\d)" if part[-1].isdigit() else r"(?![a-z])" if part[-1].isalpha() else ""
    return re.compile(before + " ?".join(map(re.escape, part.split())) + after)


def is_mentioned(answer: str, text: str) -> bool:
    """Return whether `text` contains every part of `answer`."""
    parts, normalised = answer_parts(answer), normalise(text)
    return bool(parts) and all(mention_pattern(part).search(normalised) for part in parts)


def numbers(normalised: str) -> list[str]:
    return _NUMBER.findall(normalised)


def values(normalised: str) -> list[float]:
    """Return the absolute values of the numbers and simple fractions in normalised text."""
    return [float(top) / (float(bottom or 1) or 1) for top, bottom in _VALUE.findall(normalised)]
