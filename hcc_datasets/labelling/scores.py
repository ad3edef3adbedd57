"""Score cuts against labels.

Offsets count only non-space characters, so that scores do not depend on how the text was split into sentences.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hcc_datasets.labelling.labels import LabelledTrace
from hcc_datasets.traces.spans import ink

SLACK = 5
NEAR = 200


@dataclass(frozen=True)
class Ruler:
    """A labelled trace's sentence ends and labels, in non-space characters from the start of its reasoning."""

    ends: np.ndarray
    earliest: int
    ideal: int

    @classmethod
    def of(cls, row: LabelledTrace) -> "Ruler":
        response, start = row.trace.response, row.trace.sentences[0].start
        ends = np.cumsum([ink(piece) for piece in row.trace.pieces()])
        return cls(ends, ink(response[start : row.earliest_end]), ink(response[start : row.cut_end]))

    @property
    def first_safe(self) -> int:
        """The first sentence after which a cut is not premature (too early)."""
        return int(np.searchsorted(self.ends, self.earliest - SLACK))

    def outcome(self, last_kept: int) -> tuple[bool, int, int]:
        """Return whether a cut is too early, how many removable characters it removes, and how many there are."""
        cut, end = int(self.ends[last_kept]), int(self.ends[-1])
        is_early = cut < self.earliest - SLACK
        return is_early, 0 if is_early else end - max(cut, self.ideal), end - self.ideal


def score(rulers: Sequence[Ruler], last_kept: Sequence[int]) -> dict[str, float]:
    """Return four scores for the cuts.

    Three are shares of all traces: `premature` (cut too early), `severe` (more than NEAR characters too early) and
    `on_target` (not premature, and at most NEAR characters after the label). `recovered` is the share of the removable
    text that is removed, where a premature cut counts as removing nothing.
    """
    pairs = list(zip(rulers, last_kept, strict=True))
    early, removed, removable = np.array([ruler.outcome(kept) for ruler, kept in pairs]).T
    cut, earliest, ideal = np.array([(ruler.ends[kept], ruler.earliest, ruler.ideal) for ruler, kept in pairs]).T
    shares = {
        "premature": early.mean(),
        "severe": (cut < earliest - NEAR).mean(),
        "recovered": removed.sum() / max(1, removable.sum()),
        "on_target": ((early == 0) & (cut <= ideal + NEAR)).mean(),
    }
    return {name: round(float(share), 4) for name, share in shares.items()}
