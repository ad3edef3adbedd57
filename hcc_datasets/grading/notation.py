"""Rewrite the notations that math-verify misreads into LaTeX that it reads correctly."""

import re
from typing import Any

# "4.5e-9", but not the "2e" of "2e^x"
_E_NOTATION = re.compile(r"(?<![\w.^])(\d+(?:\.\d*)?|\.\d+)[eE]([-+]?)0*(\d{1,4})(?![\w.^])")
# "2e-1" is 0.2 or, with Euler's number, 2e minus 1.
_MAY_BE_EULER = re.compile(r"\d+e[-+]\d")
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
# "5 million", "5\text{ million dollars}"
_SCALE = re.compile(r"(?<=\d)(?:\\[, ]| ){0,9}(?:\\text\{ ?)?(thousand|million|billion|trillion)\b[a-z ]{0,40}\}?$")
_POWERS = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_REWRITES: tuple[tuple[re.Pattern[str], Any], ...] = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        # "10⁻⁹"
        (r"[⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺]+", lambda match: f"^{{{match[0].translate(_SUPERSCRIPTS)}}}"),
        # "6 * 10**23"
        (r"(?<=[\w)]) ?\*\* ?(-?\d+)", r"^{\1}"),
        # A mixed number: "1 1/2"
        (r"^(-?)(\d+) (\d+)/(\d+)$", r"\1(\2 + \\frac{\3}{\4})"),
        # "4.5 x 10^-9"
        (r"(?<=\d) ?[x×*·] ?(?=10 ?\^)", r" \\times "),
        (r"(?<![\d.])10 ?\^ ?(?:([-+]?\d+)|\(([-+]?\d+)\))", r"10^{\1\2}"),
        # "infinity", "\text{inf}", "∞"
        (r"(?i)(?<![\\a-z])negative (?=inf|\\infty|∞)", "-"),
        (r"(?i)\\text\{ ?inf(?:inity)? ?\}|(?<![\\a-z])(?:positive )?inf(?:inity)?(?![a-z])|∞", r"\\infty "),
        # "\mathrm{e}"
        (r"\\(?:mathrm|text|operatorname) ?\{([ei])\}", r" \1"),
        # "\sin^2u"
        (r"\^(\d)(?=[A-Za-z\\])", r"^{\1} "),
        # math-verify takes a last "t" or "s" for a unit, even as a function's argument: "\sin t"
        (r"(\\(?:sin|cos|tan|cot|sec|csc|ln|log)h?(?:\^\d|\^\{\d\})?) ([a-z])$", r"\1(\2)"),
    )
)


def with_usual_notation(text: str) -> str:
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text.strip()


def readings(text: str) -> tuple[str, str]:
    r"""Return the two readings of `text`, in usual notation.

    In the first, "2e-1" and "\text{ million}" are powers of ten. In the second, they are Euler's number and a unit.
    """
    text = with_usual_notation(text)
    return (
        _E_NOTATION.sub(_as_power, _SCALE.sub(lambda match: f" \\times 10^{{{_POWERS[match[1]]}}}", text)),
        _E_NOTATION.sub(lambda match: match[0] if _MAY_BE_EULER.fullmatch(match[0]) else _as_power(match), text),
    )


def _as_power(match: re.Match[str]) -> str:
    return f"{match[1].rstrip('.')} \\times 10^{{{match[2].lstrip('+')}{match[3]}}}"
