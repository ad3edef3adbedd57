"""Sort traces into groups that each get their own threshold, so that easy traces cannot hide the risk on hard ones.

A saved cutter refers to its groups by name, so a group's meaning must never change.
"""

import re

import numpy as np

from hcc_datasets.traces.endings import Endings
from hcc_datasets.traces.words import Kind

GROUPS = {
    "short_boxed": "Under 12,000 characters, with one boxed value or an option as the answer",
    "short_unboxed": "Under 12,000 characters, with one value and no box",
    "short_other": "Under 12,000 characters, with several parts, units or words as the answer",
    "long": "12,000 to 24,000 characters",
    "very_long": "24,000 to 96,000 characters",
    "longest": "Over 96,000 characters",
}
_BY_LENGTH = ((96_000, "longest"), (24_000, "very_long"), (12_000, "long"))
# A physical measurement: "9.8\,\text{m/s}". A count of things, such as "12 \text{ apples}", does not match.
_MEASUREMENT = re.compile(r"\d\.\d.{0,40}\\(?:text|mathrm)|\\mathrm|10\^")


def risk_group(endings: Endings) -> str:
    """Return the name of the trace's group. Repetition loops do not count towards its length."""
    sentences, matches = endings.trace.sentences, endings.matches
    length = np.diff([sentences[0].start, *(span.end for span in sentences)])[endings.candidates].sum()
    for shortest, name in _BY_LENGTH:
        if length >= shortest:
            return name
    if matches.answer.letter:
        return "short_boxed"
    is_one_value = len(matches.parts) == 1 and not (matches.parts[0].kinds == Kind.WORD).any()
    if not is_one_value or not matches.reached.any() or _MEASUREMENT.search(matches.answer.text):
        return "short_other"
    return "short_boxed" if matches.answer.form == "box" else "short_unboxed"
