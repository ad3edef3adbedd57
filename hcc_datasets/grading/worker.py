"""The process in which `Grader` runs math-verify. It reads one pair of answers per line and prints one verdict."""

import faulthandler
import json
import sys
from typing import Any

import sympy
from math_verify import LatexExtractionConfig, parse, verify
from sympy.logic.boolalg import BooleanAtom

_DIGITS = 30
_ROUNDING = 5e-7
_FLOAT_NOISE = 1e-14


def compare(answer: str, gold: str) -> str:
    # Bare LaTeX parses to its first number or to nothing, so both sides are wrapped in a box.
    options = {"fallback_mode": "no_fallback", "parsing_timeout": None}
    expected, found = (parse(f"$\\boxed{{{text}}}$", [LatexExtractionConfig()], **options) for text in (gold, answer))
    if not expected:
        return "bad_gold"
    is_same = verify(expected, found, timeout_seconds=None)
    # math-verify takes "10%" for 10 as well as for 0.1, so percentages are left to it.
    if found and "%" not in answer + gold:
        is_same = _with_relative_tolerance(is_same, expected[0], found[0])
    return "correct" if is_same else "wrong"


def _with_relative_tolerance(is_same: bool, gold: Any, answer: Any) -> bool:
    """Correct math-verify's verdict. It rounds to a fixed number of places, at which all tiny numbers are alike."""
    golds, answers = _numbers(gold), _numbers(answer)
    if not golds or len(golds) != len(answers):
        return is_same
    is_close = all(map(_is_close, golds, answers))
    has_decimals = any(each.atoms(sympy.Float) for each in (*golds, *answers))
    are_bare_numbers = isinstance(gold, sympy.Expr) and isinstance(answer, sympy.Expr)
    return is_close and (is_same or (are_bare_numbers and has_decimals))


def _numbers(parsed: Any) -> list[Any]:
    """Return the finite real numbers that an answer consists of, in rising order, or none if it holds anything else."""
    if isinstance(parsed, sympy.Eq):
        return _numbers(parsed.rhs)
    if isinstance(parsed, sympy.Tuple | sympy.FiniteSet | sympy.Interval):
        parts = [_numbers(each) for each in parsed.args if not isinstance(each, BooleanAtom)]
        return sorted((number for part in parts for number in part), key=sympy.N) if all(parts) else []
    is_number = isinstance(parsed, sympy.Expr) and parsed.is_number and sympy.N(parsed).is_Float
    return [parsed] if is_number else []


def _is_close(gold: Any, answer: Any) -> bool:
    exact, given = sympy.N(gold, _DIGITS), sympy.N(answer, _DIGITS)
    # A decimal may be rounded to six places, as long as that keeps three of its digits.
    rounding = min(_ROUNDING, abs(exact) / 1000) if gold.atoms(sympy.Float) or answer.atoms(sympy.Float) else 0
    return bool(abs(exact - given) <= max(rounding, abs(exact) * _FLOAT_NOISE))


def main(timeout: float) -> None:
    print(compare("1/2", "0.5"), flush=True)
    for line in sys.stdin:
        # faulthandler's timer does not need the interpreter lock, so it can also stop C code, such as a huge power.
        faulthandler.dump_traceback_later(timeout, exit=True)
        print(compare(*json.loads(line)), flush=True)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main(float(sys.argv[1]))
