"""Compare the diagnostics of kept and removed sentences over a corpus, as in He et al., section 3."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from hcc_datasets.errors import HCCError
from hcc_datasets.intervals import Estimate, mean, share
from hcc_datasets.rows import Row, as_text, cell, is_list

BINS = 10
POINTS = ("K1", "KT", "C1", "CT")
SEGMENTS = ("retained", "removed")
_QUANTILES = np.linspace(0, 1, 101)
_NOT_METRICS = ("hcc_cut_probs", "hcc_sentence_starts", "hcc_sentence_ends", "hcc_sentence_tokens")


@dataclass(frozen=True)
class Parted:
    """A trace's diagnostics, split at a boundary: the first `kept` sentences are retained and the rest removed."""

    values: dict[str, np.ndarray]
    kept: int
    sentences: int
    tokens: int

    @classmethod
    def of(cls, row: Row, boundary: str) -> "Parted | None":
        """Split a row at the offset in its `boundary` column. Return None if it has no sentences or no boundary."""
        if "hcc_sentence_tokens" not in row:
            raise HCCError("These rows have no diagnostics. Call ds.map(diagnose, batched=True) first.")
        starts, end = row["hcc_sentence_starts"], as_text(cell(row, boundary))
        if end and not end.removeprefix("-").isdecimal():
            raise HCCError(
                f"The column {boundary!r} holds {end[:40]!r}, which is not a boundary. Give a column of character "
                "offsets into the response, with -1 where nothing is cut."
            )
        is_left_alone = boundary == "hcc_cut_end" and row.get("hcc_status", "cut") not in ("cut", "unchanged")
        if not len(starts) or not end or is_left_alone:
            return None
        names = [name for name in row if name.startswith("hcc_") and name not in _NOT_METRICS and is_list(row[name])]
        values = {name.removeprefix("hcc_"): np.asarray(row[name], dtype=np.float32) for name in names}
        if row.get("hcc_diagnose_status") == "past_context":
            # The trace was truncated, so the last sentence that was read would be mistaken for its real ending.
            values = {name: np.full_like(each, np.nan) for name, each in values.items()}
        kept = len(starts) if int(end) < 0 else max(1, int(np.searchsorted(starts, int(end))))
        return cls(values, kept, len(starts), int(sum(row["hcc_sentence_tokens"])))

    def segment(self, metric: str, name: str) -> np.ndarray:
        """Return a metric's values in the "retained", "removed" or "whole" part of the trace, without NaNs."""
        part = {"retained": slice(self.kept), "removed": slice(self.kept, None), "whole": slice(None)}[name]
        values = self.values[metric][part]
        return values[~np.isnan(values)]


def corpus_statistics(rows: Iterable[Row], *, boundary: str = "hcc_cut_end") -> dict[str, Any]:
    """Return statistics that compare kept and removed sentences, for rows that have been through `diagnose`.

    `boundary` names the column that holds the offset of each cut, whether from `hcc_cut`, an editor model or labels.
    """
    return contrast([Parted.of(row, boundary) for row in rows])


def contrast(rows: list[Parted | None]) -> dict[str, Any]:
    traces = [trace for trace in rows if trace]
    continuing = [trace for trace in traces if trace.kept < trace.sentences]
    return {
        "rows": len(rows),
        "unusable": len(rows) - len(traces),
        "nothing_removed": len(traces) - len(continuing),
        "continuation_rate": share(len(continuing), len(traces)),
        "sentence_ratio": mean([1 - trace.kept / trace.sentences for trace in traces], lowest=0, highest=1),
        "tokens": mean([trace.tokens for trace in traces], lowest=0),
        "metrics": {metric: _of_metric(traces, metric) for metric in (traces[0].values if traces else ())},
    }


def _of_metric(traces: list[Parted], metric: str) -> dict[str, Any]:
    """Return one metric's statistics. The comparison uses only traces with values on both sides of the cut."""
    both = [(trace.segment(metric, "retained"), trace.segment(metric, "removed")) for trace in traces]
    both = [(retained, removed) for retained, removed in both if len(retained) and len(removed)]
    means = np.array([(retained.mean(), removed.mean()) for retained, removed in both]).reshape(-1, 2)
    points = np.array([(kept[0], kept[-1], gone[0], gone[-1]) for kept, gone in both]).reshape(-1, 4)
    sides = {name: [pair[index] for pair in both] for index, name in enumerate(SEGMENTS)}
    steps = (f"{before} to {after}" for before, after in pairwise(POINTS))
    wholes = [values for trace in traces if len(values := trace.segment(metric, "whole"))]
    return {
        "traces": len(both),
        **{name: mean(column) for name, column in zip(SEGMENTS, means.T, strict=True)},
        "difference": mean(means[:, 1] - means[:, 0]),
        "share_lower": share(int((means[:, 1] < means[:, 0]).sum()), len(both)),
        "boundary": dict(zip(POINTS, map(mean, points.T), strict=True)),
        "boundary_change": dict(zip(steps, map(mean, np.diff(points).T), strict=True)),
        "curves": {name: _curve(segments) for name, segments in {**sides, "whole": wholes}.items()},
        "quantiles": {
            name: np.quantile(np.concatenate(segments), _QUANTILES).tolist() if segments else []
            for name, segments in sides.items()
        },
    }


def _curve(segments: list[np.ndarray]) -> list[Estimate]:
    """Return the mean value in each of BINS relative positions, so that long and short traces count equally."""
    binned = [np.repeat(values, BINS).reshape(BINS, -1).mean(1) for values in segments]
    return [mean(column) for column in np.array(binned).reshape(-1, BINS).T]
