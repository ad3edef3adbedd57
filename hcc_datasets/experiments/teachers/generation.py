"""`hcc generate`: sample traces from a teacher with each prompt variant ("arm"), and keep the correct ones."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from hcc_datasets.digests import seed_of
from hcc_datasets.errors import HCCError
from hcc_datasets.experiments.problems import Problem, digest_of_problems
from hcc_datasets.experiments.prompts import PROMPTS, messages_for
from hcc_datasets.experiments.teachers.controls import controls
from hcc_datasets.experiments.teachers.verdicts import Check
from hcc_datasets.grading.grader import Verdict
from hcc_datasets.labelling.journal import Entry, Journal
from hcc_datasets.labelling.server import Sampling, Server
from hcc_datasets.storage import LineFiles, write_json
from hcc_datasets.traces.delimiters import reply_of

# As in Lee et al.
PAPER_SAMPLING = Sampling(temperature=0.6, top_p=0.95, top_k=20)
CORPORA = "corpora"


@dataclass
class Teacher:
    server: Server
    sampling: Sampling = PAPER_SAMPLING
    samples: int = 2
    system: str | None = None
    code: bool = False
    seed: int = 0
    concurrency: int = 8
    failures: Counter[str] = field(default_factory=Counter)

    @contextmanager
    def journal(self, output: Path, problems: Sequence[Problem]) -> Iterator[Journal]:
        """Open the journal of samples in `output`.

        The prompt variants and the number of samples are not recorded as settings, so a later run can add more.
        """
        settings = {"model": self.server.name, **asdict(self.sampling), "system": self.system, "code": self.code}
        settings |= {"seed": self.seed, "problems": digest_of_problems(problems), "request": self.server.changes}
        with Journal.open(output, "generate", settings) as journal:
            yield journal

    def sample(self, journal: Journal, problems: Sequence[Problem], arm: str) -> None:
        jobs = {key: partial(self._ask, problem, arm, key) for problem in problems for key in self.keys(problem, arm)}
        self.failures += journal.fill(
            jobs.items(), total=len(jobs), concurrency=self.concurrency, label=f"Sampling {arm}"
        )

    def keys(self, problem: Problem, arm: str) -> list[str]:
        return [f"{arm}/{problem.id}/{number}" for number in range(self.samples)]

    def _ask(self, problem: Problem, arm: str, key: str) -> Entry:
        messages = messages_for(problem.question, arm=arm, answer=problem.gold, code=self.code, system=self.system)
        reply = self.server.ask(messages, self.sampling, seed=seed_of(key, self.seed))
        gold = {"reference_solution" if self.code else "gold": problem.gold}
        return {"problem_id": problem.id, "arm": arm, "question": problem.question, **gold, **reply._asdict()}


def check_arms(arms: Sequence[str]) -> list[str]:
    if unknown := [arm for arm in arms if arm not in PROMPTS]:
        raise HCCError(f"There is no arm {unknown[0]!r}. Choose from: {', '.join(PROMPTS)}.")
    return list(dict.fromkeys(arms))


def generate(
    problems: Sequence[Problem], teacher: Teacher, output: Path, *, arms: Sequence[str], rescue: bool, check: Check
) -> dict[str, Any]:
    """Write a corpus for each prompt variant, and those of `controls` that the variants allow. Return a summary.

    These corpora hold only the problems that every variant solved. With `rescue`, one more corpus holds a correct
    trace for each problem: a "blind" one (the teacher was not shown the answer), or else a "rationalize" one (it was).
    """
    verdicts: dict[str, Counter[str]] = defaultdict(Counter)
    tokens: Counter[str] = Counter()
    with teacher.journal(output, problems) as journal:

        def solve(some: Sequence[Problem], arm: str) -> dict[str, str]:
            """Sample the problems, and return the journal key of each solved problem's first correct sample."""
            teacher.sample(journal, some, arm)
            solved: dict[str, str] = {}
            for problem in some:
                for key in teacher.keys(problem, arm):
                    sample = journal[key]
                    verdicts[arm][verdict := _verdict(problem, sample, check)] += 1
                    tokens.update({name: sample.get(name, 0) for name in ("prompt_tokens", "completion_tokens")})
                    if verdict == Verdict.CORRECT.value:
                        solved.setdefault(problem.id, key)
            return solved

        solved = {arm: solve(problems, arm) for arm in arms}
        # Rescue a problem only if all its blind samples arrived: a failed request is not a wrong answer.
        tried = [each for each in problems if all(key in journal for key in teacher.keys(each, "blind"))]
        failed = [each for each in tried if each.id not in solved["blind"]] if rescue else []
        rescued = solved["rationalize"] if "rationalize" in solved else solve(failed, "rationalize") if failed else {}
        failed_ids = {problem.id for problem in failed}

        with LineFiles(output / CORPORA) as files:
            for problem in problems:
                if all(problem.id in each for each in solved.values()):
                    twins = {arm: _row(journal[solved[arm][problem.id]]) for arm in arms}
                    for name, row in (twins | controls(twins)).items():
                        files.add(name, row)
                chosen = rescued if problem.id in failed_ids else solved["blind"] if rescue else {}
                if problem.id in chosen:
                    files.add("rescue", _row(journal[chosen[problem.id]]))
    summary = {"problems": len(problems), "samples": verdicts, "corpora": files.counts, **tokens}
    write_json(output / "summary.json", summary)
    return summary


def is_finished(sample: Entry) -> bool:
    return not sample["truncated"] and reply_of(sample["response"]) is not None


def _verdict(problem: Problem, sample: Entry, check: Check) -> str:
    if not sample:
        return "failed"
    if not is_finished(sample):
        return (Verdict.TRUNCATED if sample["truncated"] else Verdict.UNFINISHED).value
    return check(problem, sample)


def _row(sample: Entry) -> Entry:
    """Return a sample as a corpus row. Its question is the original one, without any answer shown to the teacher."""
    names = ("problem_id", "question", "response", "gold", "reference_solution", "arm")
    return {name: sample[name] for name in names if name in sample}
