"""Labels that decide a cut in place of the cutter: a user's corrections, and an editor's answers."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hcc_datasets.digests import digest_of
from hcc_datasets.labelling.labels import read_labels
from hcc_datasets.layouts.examples import counted
from hcc_datasets.traces.spans import ink
from hcc_datasets.traces.trace import Trace

BY_CUTTER, BY_CORRECTION, BY_EDITOR = "cutter", "correction", "editor"


class Correction(NamedTuple):
    key: str
    kept: int
    """How many characters of the reasoning stay. White space is not counted, since layouts differ in it."""
    by: str
    where: str = ""

    def last_kept(self, trace: Trace) -> int:
        ends = np.cumsum([ink(text) for text in trace.texts])
        return min(int(np.searchsorted(ends, self.kept)), len(ends) - 1)


def key_of(trace: Trace) -> str:
    """Return what a label is matched to its trace by. That is the reasoning alone, which is alike in every layout."""
    return digest_of([trace.reasoning])


def short_key_of(trace: Trace) -> str:
    """An adapted cutter lists the traces that it learned from by this."""
    return key_of(trace)[:10]


def trained_on(calibration: Mapping[str, Any] | None) -> Callable[[Trace], bool]:
    """Return a test of whether the cutter with this calibration was adapted to a trace."""
    keys = set((calibration or {}).get("trained_on", {}).get("traces", ()))
    return lambda trace: bool(keys) and short_key_of(trace) in keys


def read_corrections(path: Path) -> dict[str, Correction]:
    """Return the labels of a file by their keys. Of two labels for one trace, the later counts."""
    rows, skipped = read_labels([path])
    if skipped:
        warnings.warn(f"{skipped.total():,} labels in {path.name} are not used ({counted(skipped)}).", stacklevel=2)
    found = (
        correction_of(row.trace, len(row.trace.sentences) - 1 if row.is_open_ended else row.last_kept, where=row.where)
        for row in rows
    )
    return {correction.key: correction for correction in found}


def correction_of(trace: Trace, last_kept: int, by: str = BY_CORRECTION, where: str = "") -> Correction:
    return Correction(key_of(trace), sum(map(ink, trace.texts[: last_kept + 1])), by, where)
