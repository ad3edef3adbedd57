r"""Recognise an answer under another spelling: `\dfrac{3}{32}` in a box is `3/32` in the prose."""

import re
import unicodedata

from hcc_datasets.traces.answers.number_words import with_digits

_SYMBOLS = {"pi": "π", "sqrt": "√", "infty": "∞", "infinity": "∞", "pm": "±", "leq": "≤", "geq": "≥", "theta": "θ"}
# Not "one", which is seldom a count in prose.
_COUNTS = ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
_SYMBOLS |= {"zero": "0"} | {word: str(count) for count, word in enumerate(_COUNTS, start=2)}
_CHARACTERS = str.maketrans({"−": "-", "–": "-", "⁄": "/", "×": "*", "·": "*"})
_SUPERSCRIPT = re.compile(r"[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+")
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
_SYMBOL = re.compile(rf"(?<![a-z])({'|'.join(_SYMBOLS)})(?![a-z])")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_VALUE = re.compile(r"(?<![\d.])(\d{1,30}(?:\.\d{1,30})?)(?:/(\d{1,30}))?(?!\d)")
_WITH_UNIT = re.compile(r"(-?[\d./]+)(?:(?: [a-z]{2,}|/[a-z]+)(?:\^\d)?)+")
# Punctuation that would be read as part of the number after it, and tags: "...42", "it is - 42", "<answer>42".
_PAUSE = re.compile(r"</?answer>|\.\.\.|…|(?<=[a-z]{2}) [-–] ")
_PLUS_MINUS = re.compile(r"±([\d./]{1,30})")


def normalise(text: str, *, number_words: bool = False) -> str:
    """Reduce LaTeX, Markdown and plain mathematics to one spelling. The result is for comparing, never for output.

    With `number_words`, "two hundred and five" becomes "205" too. Saved cutters read features that are built on the
    result without it, so that result must never change.
    """
    if number_words:
        return _PLUS_MINUS.sub(r" \1, -\1", normalise(with_digits(_PAUSE.sub(": ", text.lower()))))
    text = unicodedata.normalize("NFKC", _SUPERSCRIPT.sub(r"^\g<0>", text)).translate(_CHARACTERS).lower()
    text = _SYMBOL.sub(lambda match: _SYMBOLS[match[1]], text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text.strip()


def answer_parts(answer: str) -> list[str]:
    """The normalised values that an answer lists, without names or units: `x = 2, y = 3 cm` gives `2` and `3`."""
    parts = (part.rpartition("=")[2].strip(" .") for part in re.split(r"[,;]| and | or ", normalise(answer)))
    return [match[1] if (match := _WITH_UNIT.fullmatch(part)) else part for part in parts if part]


def mention_pattern(part: str) -> re.Pattern[str]:
    """Matches `part` in normalised text, but not `12` inside `120`, `0.12` or `12/5`."""
    is_word = part[0].isalpha() and part[0] != "π"
    before = r"(?<![\d/^√])(?<!\d\.)" if part[0].isdigit() else r"(?<![a-z])" if is_word else ""
    after = r"(?![./]?\d)" if part[-1].isdigit() else r"(?![a-z])" if part[-1].isalpha() else ""
    return re.compile(before + " ?".join(map(re.escape, part.split())) + after)


def is_mentioned(answer: str, text: str) -> bool:
    """Whether `text` holds every part of `answer`."""
    parts, normalised = answer_parts(answer), normalise(text)
    return bool(parts) and all(mention_pattern(part).search(normalised) for part in parts)


def numbers(normalised: str) -> list[str]:
    return _NUMBER.findall(normalised)


def values(normalised: str) -> list[float]:
    """The magnitudes of the decimals and simple fractions in normalised text."""
    return [float(top) / (float(bottom or 1) or 1) for top, bottom in _VALUE.findall(normalised)]
