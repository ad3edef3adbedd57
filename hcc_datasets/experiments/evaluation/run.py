"""The steps of `hcc eval`: read a benchmark, get the model's outputs and score them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from hcc_datasets.digests import digest_of
from hcc_datasets.errors import HCCError
from hcc_datasets.experiments.evaluation import evalplus, scoring
from hcc_datasets.experiments.evaluation.answering import Answerer, output_of
from hcc_datasets.experiments.evaluation.benchmarks import Benchmark, seen_in_training
from hcc_datasets.experiments.evaluation.predictions import read_predictions
from hcc_datasets.experiments.problems import describe_problems, digest_of_problems, question_of, read_problems
from hcc_datasets.experiments.prompts import messages_for
from hcc_datasets.experiments.students.checkpoints import finished_training, training_questions, weights_digest
from hcc_datasets.labelling.journal import Entry, Journal
from hcc_datasets.labelling.server import Sampling
from hcc_datasets.layouts.detection import Columns
from hcc_datasets.layouts.selection import Selection
from hcc_datasets.names import public_name, served_name
from hcc_datasets.outputs import claim
from hcc_datasets.rows import Row
from hcc_datasets.sources.reading import read_rows

_NO_GOLD = "Found no gold answers to grade by. Put them in a `gold` column, or name it with --gold-column."


def benchmark_rows(
    benchmark: Benchmark,
    *,
    config: str | None,
    splits: Sequence[str],
    revision: str | None,
    only: Sequence[str] | None,
    limit: int | None,
) -> list[Row]:
    """Return the benchmark's selected rows. If it has several splits and none is named, use `test`."""
    splits = splits or list(filter(None, [benchmark.split]))
    every = read_rows(
        [benchmark.source], usual_split="test", config=config or benchmark.config, splits=splits, revision=revision
    )
    rows = list(islice(filter(Selection.of(only).has, every), limit))
    if not rows:
        raise HCCError("No row has the values that --only selects. Check their spelling.")
    return rows


@dataclass(frozen=True)
class Asked:
    """The model to evaluate, and the settings for sampling its answers."""

    model: str
    sampling: Sampling
    samples: int
    system: str | None
    seed: int
    is_local: bool
    request: str | None = None
    """A digest of the fields that were changed in each request to a server."""

    @property
    def folder(self) -> Path | None:
        return Path(self.model) if self.is_local and Path(self.model).is_dir() else None

    def settings(self) -> dict[str, Any]:
        model = {
            "model": public_name(self.model) if self.folder else served_name(self.model),
            "weights": self.folder and weights_digest(self.folder),
        }
        return {**model, **asdict(self.sampling), "system": self.system, "seed": self.seed, "request": self.request}


@dataclass
class Evaluation:
    output: Path
    name: str
    code: bool
    evalplus_results: Path | None
    training_data: str | None
    say: Callable[[str], None] = print
    needs_gold: bool = False
    """Whether accuracy is all that is measured."""
    warnings: list[str] = field(default_factory=list)
    about: dict[str, Any] = field(default_factory=dict)

    def generate(self, rows: Sequence[Row], asked: Asked, answerer: Answerer, **columns: str | None) -> list[Entry]:
        problems = read_problems(rows, code=self.code, **columns)
        if not self.code and not any(problem.gold for problem in problems):
            if self.needs_gold:
                raise HCCError(_NO_GOLD)
            self.say("Warning: Found no gold answers, so there will be no accuracy. --gold-column names them.")
        self.say(describe_problems(rows, code=self.code, **columns))
        if len(problems) < len(rows):
            self.warnings.append(f"{len(rows) - len(problems):,} rows have no question and are left out.")
        self._look_for(
            [question_of(each.row, columns.get("question_column")) for each in problems],
            training_questions(asked.folder),
        )
        self.about |= {"settings": asked.settings(), "training": finished_training(asked.folder)}
        keyed = {f"{problem.id}/{number}": problem for problem in problems for number in range(asked.samples)}
        chats = {key: messages_for(each.question, code=self.code, system=asked.system) for key, each in keyed.items()}
        settings = self.about["settings"] | {"problems": digest_of_problems(problems)}
        with Journal.open(self.output, "eval", settings) as journal:
            self.warnings += answerer(journal, chats)
            return [output_of(problem, journal[key]) for key, problem in keyed.items()]

    def read(self, rows: Sequence[Row], columns: Columns) -> list[Entry]:
        outputs, read = read_predictions(rows, columns)
        self.say(f"Found {len(outputs):,} outputs in {len(rows):,} rows, with {read}.")
        self._look_for([output["question"] for output in outputs], [])
        claim(self.output, "eval", {"model": None})
        return outputs

    def score(self, outputs: Sequence[Entry], cutter_options: Mapping[str, Any] | None) -> list[str]:
        """Grade the outputs, write the results and return the lines to print."""
        if self.code:
            evalplus.write_samples(samples := self.output / evalplus.SAMPLES, outputs)
            if not self.evalplus_results:
                return [f"Run evalplus.evaluate on {samples}, and then this command again with --evalplus-results."]
        elif self.needs_gold and not any(output["gold"] for output in outputs):
            raise HCCError(_NO_GOLD)
        results = scoring.graded(
            outputs, evalplus.read_results(self.evalplus_results) if self.evalplus_results else None
        )
        cutter = None
        if cutter_options is not None:
            from hcc_datasets.columns.cutter import HCCCutter

            cutter = HCCCutter(**cutter_options)
        summary = scoring.summarise(results, self.output, cutter=cutter, about={"benchmark": self.name, **self.about})
        return scoring.report(summary)

    def _look_for(self, questions: Sequence[str], trained_on: list[str]) -> None:
        """Record which questions also occur in the training data, and warn if any do."""
        if self.training_data:
            trained_on += map(question_of, read_rows([self.training_data]))
        seen = seen_in_training(questions, trained_on)
        self.about["seen_in_training"] = [digest_of([question]) for question in seen] if trained_on else None
        if seen:
            self.warnings.append(
                f"{len(seen):,} of these problems also occur in the training data, such as {seen[0][:80]!r}."
            )
