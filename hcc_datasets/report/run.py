"""`hcc audit` from start to end: draw the samples, cut them, give the verdict, and then add the slow diagnostics."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hcc_datasets.corpus.cleaner import Cleaner
from hcc_datasets.layouts.detection import check_readable
from hcc_datasets.report.page import REPORT, write_report
from hcc_datasets.report.survey import Survey, Surveyor
from hcc_datasets.sources.sampling import Sample


@dataclass(frozen=True)
class Audit:
    output: Path
    command: str
    """The `hcc clean` command that the report suggests."""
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
        self.say("\n".join(write_report(surveys, surveyors[0], self.output, command=self.command)))
        self.say(f"Open {self.output / REPORT} to see the traces.")
        if self.diagnose and any(case.cut.is_judged for survey in surveys for case in survey.cases):
            self.say("Adding the diagnostics to it, which is slow on a CPU. Stopping now leaves the report as it is.")
            surveys = list(map(self._diagnosed, surveyors, surveys, self._diagnosers(columns)))
            write_report(surveys, surveyors[0], self.output, command=self.command)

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
