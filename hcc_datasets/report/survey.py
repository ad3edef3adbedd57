"""Cut and diagnose a random sample of a corpus. Nothing is written."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from datasets.utils import tqdm

from hcc_datasets.columns.cuts import Cut, Prediction
from hcc_datasets.corpus.cleaner import Cleaner
from hcc_datasets.corpus.triage import Found, main_of
from hcc_datasets.diagnostics.statistics import Parted
from hcc_datasets.names import public_name
from hcc_datasets.rows import Row, cell
from hcc_datasets.sources.sampling import Sample
from hcc_datasets.traces.trace import Trace

if TYPE_CHECKING:
    from hcc_datasets.columns.diagnoser import Diagnoser

GROUPS = ("generator", "source", "domain", "model", "arm")


@dataclass(frozen=True)
class Case:
    """A sampled row's main trace and its cut. `prediction` is None if the cutter did not read the trace."""

    name: str
    row: Row
    found: Found
    cut: Cut
    prediction: Prediction | None = None

    @classmethod
    def of(cls, name: str, row: Row, found: Found, cleaner: Cleaner, prediction: Prediction | None) -> "Case":
        cut = cleaner.cut(found, prediction)
        found = found.after(cut.status)
        return cls(name, row, found, cut, prediction if found.key else None)

    @property
    def tokens(self) -> int:
        return int(self.prediction.token_counts.sum()) if self.prediction else 0

    @property
    def removed(self) -> float:
        return self.cut.removed_tokens / max(1, self.tokens)


@dataclass(frozen=True)
class Survey:
    """The results for the sample of one corpus."""

    name: str
    rows: int | None
    is_clustered: bool
    layout: str
    notes: list[str]
    by: list[str]
    cases: list[Case]
    seconds_a_row: float
    """The time to cut all of a row's traces, as `hcc clean` does, and not only the main one."""
    diagnosed: list[Parted | None] = field(default_factory=list)
    past_context: int = 0
    evaluator: str | None = None
    context: dict[str, Any] | None = None
    own_risk: dict[str, Any] | None = None
    has_other_traces: bool = False
    """Whether some sampled row holds a trace beside its main one."""


@dataclass(frozen=True)
class Surveyor:
    """The settings with which a sample is cut and diagnosed."""

    cleaner: Cleaner
    seed: int = 0
    by: Sequence[str] = ()
    boundary: str | None = None

    def survey(self, sample: Sample) -> Survey:
        drawn = sample.rows
        rows = list(drawn.values())
        cleaner = self.cleaner.fitted(rows)
        for column in [*self.by, *filter(None, [self.boundary])]:
            cell(rows[0], column)  # Fail on a missing column before the slow work starts.
        layout, start = cleaner.layout_of(rows), time.perf_counter()
        every = [cleaner.triage.find(layout, row) for row in rows]
        triage_seconds = time.perf_counter() - start
        mains = [main_of(found, layout.main(row)) for row, found in zip(rows, every, strict=True)]
        cases, seconds = _cut_cases(cleaner, drawn, mains)
        scale = sum(map(_characters, every)) / max(1, sum(_characters([found]) for found in mains))

        return Survey(
            name=sample.name,
            rows=sample.total,
            is_clustered=sample.is_clustered,
            layout=cleaner.describe(rows),
            notes=sample.notes,
            by=list(self.by) or [name for name in rows[0] if name.lower() in GROUPS],
            cases=cases,
            seconds_a_row=(seconds * scale + triage_seconds) / len(rows),
            has_other_traces=scale > 1,
        )

    def diagnose(self, survey: Survey, diagnoser: "Diagnoser", count: int) -> Survey:
        """Return the survey with the diagnostics of its first `count` traces, which take far longer than their cuts."""
        chosen = [case for case in survey.cases if case.cut.is_judged][:count]
        measured = diagnoser.measure([case.row for case in chosen])
        ends = [case.row[self.boundary] if self.boundary else case.cut.cut_end for case in chosen]
        name = self.boundary or "hcc_cut_end"
        return replace(
            survey,
            diagnosed=[Parted.of({**each, name: end}, name) for each, end in zip(measured, ends, strict=True)],
            past_context=sum(each["hcc_diagnose_status"] == "past_context" for each in measured),
            evaluator=public_name(diagnoser.config.backbone) if chosen else None,
        )


def _characters(found: Sequence[Found]) -> int:
    return sum(len(reasoning) for _, reasoning, _ in {each.key for each in found if each.key})


def _cut_cases(cleaner: Cleaner, rows: dict[str, Row], mains: Sequence[Found]) -> tuple[list[Case], float]:
    """Return the cases, and the seconds that cutting them took."""
    traces = [found.trace for found in mains if isinstance(found.trace, Trace)]
    if traces:
        # Warm up on the shortest trace, so that loading the model is not timed.
        next(cleaner.cutter.predict([min(traces, key=lambda trace: trace.length)]))
    start, predicted, cases = time.perf_counter(), cleaner.cutter.predict(traces), []
    for (name, row), found in zip(tqdm(rows.items(), desc="Cutting the sample", unit="row"), mains, strict=True):
        prediction = next(predicted) if isinstance(found.trace, Trace) else None
        cases.append(Case.of(name, row, found, cleaner, prediction))
    return cases, time.perf_counter() - start
