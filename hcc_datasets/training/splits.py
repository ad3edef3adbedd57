"""Split labelled traces by problem into training, calibration and test sets."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from hcc_datasets.digests import shuffled
from hcc_datasets.errors import HCCError
from hcc_datasets.labelling.labels import LabelledTrace, read_labels
from hcc_datasets.layouts.selection import Selection

CALIBRATION_SHARE = 0.2


@dataclass(frozen=True)
class Split:
    training: list[LabelledTrace]
    calibration: list[LabelledTrace]
    test: list[LabelledTrace]
    skipped: Counter[str]
    """Rows that are not used, by reason."""


def read_split(
    labels: Sequence[Path],
    calibration: Sequence[Path] = (),
    *,
    test: Sequence[Path] = (),
    train_on: Sequence[str] = (),
    test_on: Sequence[str] = (),
    trains: bool = True,
    calibrates: bool = True,
) -> Split:
    """Read label files and split them so that no problem is in two sets.

    Without `calibration` files, a fifth of the problems are used for calibration, or all of them if `trains` is false,
    or none if `calibrates` is false.
    `train_on` and `test_on` select rows by `FIELD=VALUE`. Of the problems that occur both in the `test_on` rows and in
    the other rows, half go to each side.
    """
    (rows, skipped), (held_out, more), (tested, others) = map(read_labels, (labels, calibration, test))
    total, unreadable = len(rows) + len(held_out) + len(tested), skipped + more + others
    if test_on:
        chosen = _selected(rows, test_on)
        rows, held_out = ([row for row in some if not _has(row, test_on)] for some in (rows, held_out))
        shared = {row.problem for row in chosen} & {row.problem for row in rows}
        theirs = shared - _some_of(shared, 0.5)
        tested += [row for row in chosen if row.problem not in theirs]
    rows = _apart(_selected(rows, train_on) if train_on else rows, tested)
    if not calibration and calibrates:
        problems = _some_of({row.problem for row in rows}, CALIBRATION_SHARE if trains else 1)
        held_out = [row for row in rows if row.problem in problems]
    held_out = _apart([row for row in held_out if row.calibrates], tested)
    training = _apart(rows, held_out) if trains else []
    if calibrates and not held_out:
        raise HCCError(
            "No label is left to calibrate on. That takes randomly chosen traces that are not test problems."
        )
    if trains and not training:
        raise HCCError("Every problem is also a calibration or test problem, so none is left to train on. Give others.")
    unused = total - len(training) - len(held_out) - len(tested)
    reason = "unselected_or_shares_a_problem" if test or test_on or train_on else "shares_a_calibration_problem"
    return Split(training, held_out, tested, unreadable + Counter({reason: unused}))


def _some_of(problems: Collection[str], share: float) -> set[str]:
    ordered = shuffled(problems)
    return set(ordered[: math.ceil(share * len(ordered))])


def _apart(rows: list[LabelledTrace], others: list[LabelledTrace]) -> list[LabelledTrace]:
    taken = {row.problem for row in others} | {row.trace.question for row in others}
    return [row for row in rows if row.problem not in taken and row.trace.question not in taken]


def _has(row: LabelledTrace, conditions: Sequence[str]) -> bool:
    selection = Selection.of(conditions)
    return selection.has({name: row.fields.get(name.lower()) for name in selection.values})


def _selected(rows: list[LabelledTrace], conditions: Sequence[str]) -> list[LabelledTrace]:
    if not (chosen := [row for row in rows if _has(row, conditions)]):
        raise HCCError(f"No label has {' and '.join(conditions)}. Check the field's name and its value.")
    return chosen
