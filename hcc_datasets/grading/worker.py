"""The process in which `Grader` runs math-verify. It reads one pair of answers per line and prints one verdict."""

import faulthandler
import json
import sys


def compare(answer: str, gold: str) -> str:
    from math_verify import LatexExtractionConfig, parse, verify

    # Bare LaTeX parses to its first number or to nothing, so both sides are wrapped in a box.
    options = {"fallback_mode": "no_fallback", "parsing_timeout": None}
    expected, found = (parse(f"$\\boxed{{{text}}}$", [LatexExtractionConfig()], **options) for text in (gold, answer))
    if not expected:
        return "bad_gold"
    return "correct" if verify(expected, found, timeout_seconds=None) else "wrong"


def main(timeout: float) -> None:
    print(compare("1/2", "0.5"), flush=True)
    for line in sys.stdin:
        # faulthandler's timer does not need the interpreter lock, so it can also stop C code, such as a huge power.
        faulthandler.dump_traceback_later(timeout, exit=True)
        print(compare(*json.loads(line)), flush=True)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main(float(sys.argv[1]))
