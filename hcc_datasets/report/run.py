"""`hcc audit` from start to end: draw the samples, cut them, give the verdict, and then add the slow diagnostics."""

import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hcc_datasets.corpus.cleaner import Cleaner
from hcc_datasets.corpus.manifest import as_flags
from hcc_datasets.layouts.detection import check_readable
from hcc_datasets.report.context import measure_context
from hcc_datasets.report.own_labels import OwnLabels
from hcc_datasets.report.page import REPORT, write_report
from hcc_datasets.report.survey import Survey, Surveyor
from hcc_datasets.sources.sampling import Sample


@dataclass(frozen=True)
class Audit:
    output: Path
    source: Sequence[str]
    reading: dict[str, Any]
    """The flags that chose the source's rows, which the suggested `hcc clean` command repeats."""
    columns: dict[str, Any]
    """The flags that name columns, as arguments of `Cleaner`."""
    cutting: dict[str, Any]
    """The other arguments of `Cleaner`, apart from those in `hardware`."""
    hardware: dict[str, Any]
    seed: int = 0
    by: Sequence[str] = ()
    boundary: str | None = None
    diagnose: int = 50
    evaluator: str | None = None
    tokenizer: str | None = None
    max_length: int | None = None
    own_labels: OwnLabels | None = None
    say: Callable[[str], None] = print

    def run(self, samples: Sequence[Sample]) -> None:
        """The first sample is the corpus's. The others are overlays, which ignore flags for columns that they lack."""
        columns = [self.columns, *(_only_those_in(sample, self.columns) for sample in samples[1:])]
        surveyors = [Surveyor(self._cleaner(columns[0]), self.seed, self.by, self.boundary)]
        for sample, named in zip(samples[1:], columns[1:], strict=True):
            present = next(iter(sample.rows.values()))
            by, boundary = (
                [name for name in self.by if name in present],
                self.boundary if self.boundary in present else None,
            )
            surveyors.append(Surveyor(self._cleaner(named), self.seed, by, boundary))
        surveys = [surveyor.survey(sample) for surveyor, sample in zip(surveyors, samples, strict=True)]
        for survey in surveys:
            self.say(f"Sampled {len(survey.cases):,} rows of {survey.name}, with {survey.layout}.")
        check_readable(Counter(case.cut.status for case in surveys[0].cases))
        surveys[0] = self._measured(surveys[0], surveyors[0].cleaner)
        command = self._next_command(surveys[0])
        self.say("\n".join(write_report(surveys, surveyors[0], self.output, command=command)))
        self.say(f"Open {self.output / REPORT} to see the traces and review their cuts.")
        if self.diagnose and any(case.cut.is_judged for survey in surveys for case in survey.cases):
            self.say("Adding the diagnostics to it, which is slow on a CPU. Stopping now leaves the report as it is.")
            surveys = list(map(self._diagnosed, surveyors, surveys, self._diagnosers(columns)))
            write_report(surveys, surveyors[0], self.output, command=command)

    def _measured(self, survey: Survey, cleaner: Cleaner) -> Survey:
        """Add what the student's tokenizer and the user's labels show, where those were given."""
        if self.tokenizer:
            rows = [case.row for case in survey.cases]
            survey = replace(survey, context=measure_context(rows, cleaner, self.tokenizer, self.max_length))
        if self.own_labels:
            survey = self.own_labels.measure(survey, cleaner.cutter, self.output, self.say)
        return survey

    def _next_command(self, survey: Survey) -> str:
        options = self.reading | self.columns | self.cutting
        options |= {"tokenizer": self.tokenizer, "max_length": self.max_length}
        if survey.own_risk and survey.own_risk["setting"]:
            options |= {"risk": None, "risk_from": str(self.output)}
        return shlex.join(["hcc", "clean", *self.source, "--output", "cleaned", *as_flags(options)])

    def _cleaner(self, columns: dict[str, Any]) -> Cleaner:
        return Cleaner(**self.cutting, **self.hardware, **columns)

    def _diagnosed(self, surveyor: Surveyor, survey: Survey, diagnoser: Any) -> Survey:
        return surveyor.diagnose(survey, diagnoser, self.diagnose)

    def _diagnosers(self, columns: Sequence[dict[str, Any]]) -> list[Any]:
        """Sources with the same columns share one, so that its language model is loaded once."""
        from hcc_datasets.columns.diagnoser import Diagnoser

        named = [{flag: name for flag, name in each.items() if name and flag != "gold_column"} for each in columns]
        made = {repr(each): Diagnoser(self.evaluator, **self.hardware, **each) for each in named}
        return [made[repr(each)] for each in named]


def _only_those_in(sample: Sample, flags: Mapping[Any, Any]) -> dict[Any, Any]:
    present = set(next(iter(sample.rows.values())))
    return {flag: name for flag, name in flags.items() if set(name if isinstance(name, list) else [name]) <= present}
