"""The result of cutting one row, and its conversion to the `hcc_*` columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from datasets import Features, List, Value

from hcc_datasets.rows import is_text
from hcc_datasets.torchless import decisions
from hcc_datasets.traces.deletion import delete_spans, sentences_after, spans_of
from hcc_datasets.traces.spans import Span, merged
from hcc_datasets.traces.status import Status
from hcc_datasets.traces.trace import Trace

FEATURES = Features(
    {
        "hcc_status": Value("string"),
        "hcc_cut_end": Value("int64"),
        "hcc_response": Value("string"),
        "hcc_confidence": Value("float64"),
        "hcc_cut_probs": List(Value("float32")),
        "hcc_removed_tokens": Value("int64"),
    }
)


class Prediction(NamedTuple):
    """Each sentence's probability of being the last to keep, and its length in tokens."""

    probabilities: np.ndarray
    token_counts: np.ndarray


class OpenEnded(Prediction):
    """The prediction for a trace that has no conclusion to cut after."""


class Choice(NamedTuple):
    """Where a cutter would cut one trace, or why it would not. Copies of the trace are cut at the same sentence."""

    last_kept: int | Status
    confidence: float = float("nan")
    risk_group: str = ""


@dataclass(frozen=True)
class Cut:
    """The result of cutting one row.

    The defaults stand in for null, so that the column types are inferred correctly even if the first batch holds only
    rows that cannot be cut.
    """

    status: str
    original: object
    """The response before the cut. In a rendered chat all turns share this, so it is not copied."""
    cut_end: int = -1
    confidence: float = float("nan")
    cut_probs: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.float32))
    removed_tokens: int = 0
    deleted: Sequence[Span] = ()
    risk_group: str = ""

    @property
    def response(self) -> str:
        return delete_spans(str(self.original), self.deleted) if self.deleted or is_text(self.original) else ""

    @property
    def is_judged(self) -> bool:
        """Whether the cutter chose where this row ends. False for a row that is passed through, even after scoring."""
        return not np.isnan(self.confidence)

    def last_kept(self, trace: Trace) -> int:
        """Return the index of the sentence at which the kept reasoning of `trace` ends."""
        ends = [end for _, end in trace.sentences]
        return ends.index(self.cut_end) if self.cut_end >= 0 else len(ends) - 1

    @classmethod
    def left_alone(cls, status: Status, response: object) -> "Cut":
        return cls(status.value, response)

    @classmethod
    def of(cls, choice: Choice, trace: Trace, prediction: Prediction) -> "Cut":
        if choice.last_kept is Status.OPEN_ENDED:
            return cls.left_alone(Status.OPEN_ENDED, trace.response)
        if isinstance(choice.last_kept, Status):
            # Keep the probabilities: the group may have enough labelled traces for a higher risk setting.
            cut = replace(cls.left_alone(choice.last_kept, trace.response), cut_probs=prediction.probabilities)
        else:
            cut = cls.after(choice.last_kept, trace, prediction.probabilities, prediction.token_counts)
        confidence = choice.confidence if cut.deleted else cut.confidence
        return replace(cut, confidence=confidence, risk_group=choice.risk_group)

    @classmethod
    def after(cls, last_kept: int, trace: Trace, probabilities: np.ndarray, token_counts: np.ndarray) -> "Cut":
        # The sentences that hold the only answer are never deleted, so move the cut past them.
        while last_kept + 1 in trace.answer_block or last_kept < trace.earliest_cut:
            last_kept += 1
        deleted = sentences_after(trace, last_kept)
        if not deleted:
            return cls(Status.UNCHANGED.value, trace.response, confidence=1.0, cut_probs=probabilities)
        spans = spans_of(trace, deleted)
        return cls(
            status=Status.CUT.value,
            original=trace.response,
            cut_end=trace.sentences[last_kept].end,
            confidence=float(decisions.concluded_by(probabilities)[last_kept]),
            cut_probs=probabilities,
            removed_tokens=int(token_counts[deleted].sum()),
            deleted=spans,
        )

    def without(self, span: Span, trace: Trace, token_counts: np.ndarray) -> "Cut":
        """Return this cut with `span` deleted too, or unchanged if that would leave no reasoning."""
        deleted = merged([*self.deleted, span])
        gone = [any(each.start <= start and end <= each.end for each in deleted) for start, end in trace.sentences]
        if all(gone):
            return self
        return replace(
            self,
            status=self.status if self.deleted else Status.EXCISED.value,
            removed_tokens=int(token_counts[gone].sum()),
            deleted=deleted,
        )


def to_columns(cuts: Sequence[Cut]) -> dict[str, list[Any]]:
    return {name: [getattr(cut, name.removeprefix("hcc_")) for cut in cuts] for name in FEATURES}
