"""Rewrite numbers in English or Chinese words as digits."""

import re
from decimal import Decimal

_UNITS = "one two three four five six seven eight nine".split()  # noqa: SIM905
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()  # noqa: SIM905
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
_ORDINALS = (  # noqa: SIM905
    "third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth sixteenth "
    "seventeenth eighteenth nineteenth"
).split()
_VALUES = {word: value for value, word in enumerate(["zero", *_UNITS, *_TEENS])}
_VALUES |= dict(zip(_TENS, range(20, 100, 10), strict=True))
_VALUES |= {character: value for value, character in enumerate("零一二三四五六七八九")} | {"两": 2}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000, "grand": 1000, "k": 1000, "million": 10**6, "billion": 10**9}
_SCALES |= {"十": 10, "百": 100, "千": 1000, "万": 10**4}
_DENOMINATORS = {word: value for value, word in enumerate(_ORDINALS, 3)}
_DENOMINATORS |= {f"{word[:-1]}ieth": _VALUES[word] for word in _TENS}
_DENOMINATORS |= {"first": 1, "second": 2, "half": 2, "halve": 2, "quarter": 4, "hundredth": 100, "thousandth": 1000}

_UNIT, _TEN = "|".join(_UNITS), "|".join(_TENS)
# A number below 100: "forty-one"
_SMALL = rf"(?:(?:{_TEN})(?:[- ](?:{_UNIT}))?|{'|'.join(_TEENS)}|{_UNIT}|zero)\b"
# A word that multiplies the number before it: "thousand"
_SCALE = r"(?:dozen|hundred|thousand|million|billion|grand(?! total))\b"
# A number in English: "two thousand and forty-one", "a dozen", "1.5 million" or "70k"
_ENGLISH = re.compile(
    rf"""\b(?:{_SMALL}|(?:a|(?<![.,])\d{{1,9}}(?:\.\d{{1,9}})?)(?=[- ]{_SCALE}))
        (?:[- ]{_SCALE}(?:(?:\ and\ |[- ]|(?<!hundred),\ ){_SMALL})?){{0,6}}
    | (?<![\w.,])\d{{2,3}}k\b""",
    re.X | re.ASCII,
)
# A number in Chinese: "四十二". The first character of the word "一共" (in total) does not match.
_CHINESE = re.compile(
    r"[一二两三四五六七八九十][零一二两三四五六七八九十百千万]{1,15}|[零二两三四五六七八九十]"
    r"|(?<=[是为到出于之])一(?![个种些共下样])|一(?=分之)"
)
# One word, numeral or Chinese character of a number: "forty"
_PIECE = re.compile(r"[a-z]+|[\d.]+|[\u4e00-\u9fff]")
# Text after which `one` is a number and not a pronoun: "it is "
_BEFORE_ONE = re.compile(
    r"(?:\b(?:is|be|was|exactly|just|only|to|at|as|of|so|gets?|equals?|says|negative|minus|point)|['’]s|:) $"
)
# Text after `one` that shows whether it is a number: " third" says that it is, and " of them" that it is not.
_AFTER_ONE = re.compile(
    rf"(?P<number>[- ](?:{'|'.join(_DENOMINATORS)}|{_TEN}|point|over|and a|(?:in|out of) (?:\d+|{_SMALL}))\b)"
    r"| (?:of|by)\b"
)
# A fraction whose counts have already become digits: "3 quarters", "a fifth" or "2 and a half"
_FRACTION = re.compile(
    rf"""\b(?:(?P<whole>\d{{1,9}})\ and\ )?(?P<top>\d{{1,9}}|an?)[- ]
    (?:(?P<tens>[2-9]0)-(?=first|second)|(?:(?P<more>[2-9]0)[- ])?(?!first|second))
    (?P<bottom>{"|".join(_DENOMINATORS)})(?P<plural>s)?\b""",
    re.X | re.ASCII,
)
# The decimal places of a number that is read aloud: "3 point 1 4"
_DECIMAL = re.compile(r"(?<=\d) point (\d{1,9}(?: \d\b){0,9})")
# Operations in words, each with its symbol. For example, "3 over 4" becomes `3/4`.
_PHRASES = tuple(
    (re.compile(pattern, re.ASCII), replacement)
    for pattern, replacement in (
        (r"(?:\bnegative |(?<![\d)] )\bminus |负)(?=\d)", "-"),
        (r"(?<=\d) over (?=\d)", "/"),
        (r"(?<!\d)(\d{1,9})分之(\d{1,9})", r"\2/\1"),
        (r"\b(?:(?:times )?the )?(?:square )?root (?:of )?(?=\d)", "√"),
        (r" squared\b", "^2"),
        (r" cubed\b", "^3"),
    )
)
_LOOK_BACK = 12


def with_digits(lowered: str) -> str:
    """Return lower-case text with digits for its numbers, so that "two hundred and five" becomes "205"."""
    text = _ENGLISH.sub(_digits, lowered)
    if not text.isascii():
        text = _CHINESE.sub(_digits, text)
    text = _DECIMAL.sub(lambda match: "." + match[1].replace(" ", ""), _FRACTION.sub(_fraction, text))
    for pattern, replacement in _PHRASES:
        text = pattern.sub(replacement, text)
    return text


def telltales(number: int) -> list[str]:
    """Return strings for a quick test: lower-case text that has `number`, in digits or words, has at least one."""
    words = [word for word, value in _VALUES.items() if value == (number if number < 20 else number // 10 * 10)]
    words += [word for word, scale in _SCALES.items() if word != "k" and number >= scale > 12]
    if number >= 10:
        words.append("十")
    if number % 12 == 0:
        words.append("dozen")
    if number % 1000 == 0:
        words.append(f"{number // 1000}k")
    # Only the last three digits are used, because a thousands separator may come before them.
    return [str(number)[-3:], *words]


def _digits(match: re.Match[str]) -> str:
    if match[0] == "one" and not _is_a_number(match):
        return "one"
    # Each scale multiplies the smaller terms before it: "two hundred five thousand" is (200 + 5) * 1000.
    terms: list[Decimal] = []
    for piece in _PIECE.findall(match[0]):
        if scale := _SCALES.get(piece):
            count = Decimal(0)
            while terms and terms[-1] < max(scale, 100 if piece.isascii() else 0):
                count += terms.pop()
            terms.append((count or (terms.pop() if terms and piece.isascii() else 1)) * Decimal(scale))
        elif piece not in ("a", "and"):
            terms.append(Decimal(_VALUES.get(piece, piece)))
    return f"{sum(terms, Decimal(0)).normalize():f}"


def _is_a_number(one: re.Match[str]) -> bool:
    if after := _AFTER_ONE.match(one.string, one.end()):
        return bool(after["number"])
    return bool(_BEFORE_ONE.search(one.string, max(0, one.start() - _LOOK_BACK), one.start()))


def _fraction(match: re.Match[str]) -> str:
    top = match["top"] if match["top"].isdigit() else "1"
    # "5 third graders" and "12 quarters" are counts of things and not fractions.
    if (top == "1") == bool(match["plural"]) or (match["bottom"] == "quarter" and int(top) > 3):
        return match[0]
    bottom = _DENOMINATORS[match["bottom"]] + int(match["tens"] or match["more"] or 0)
    return f"{match['whole'] or ''} {top}/{bottom}".lstrip()
