"""`hcc grpo`: reinforcement learning from an SFT checkpoint, with our grader as the reward."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from datasets import Dataset

from hcc_datasets.columns.reward import continuation_penalty
from hcc_datasets.errors import HCCError
from hcc_datasets.experiments.problems import Problem, digest_of_problems
from hcc_datasets.experiments.prompts import messages_for
from hcc_datasets.experiments.students import trl_setup
from hcc_datasets.experiments.students.student import Student
from hcc_datasets.grading.grader import UNDECIDED, Grader, Verdict


class Reward:
    """A reward of 1 for a finished, correct answer and 0 otherwise, or None if the grader cannot judge it."""

    __name__ = "correct"

    def __init__(self, student: Student, stops: list[int]) -> None:
        self.student, self.stops, self.grader, self.verdicts = student, stops, Grader(), Counter[str]()

    def __call__(self, completion_ids: list[list[int]], gold: list[str], **_: Any) -> list[float | None]:
        rewards: list[float | None] = []
        for ids, expected in zip(completion_ids, gold, strict=True):
            response, truncated = self.student.response(ids, self.stops)
            verdict = self.grader.grade(response, gold=expected, truncated=truncated)
            self.verdicts[verdict.value] += 1
            rewards.append(None if verdict in UNDECIDED else float(verdict is Verdict.CORRECT))
        return rewards


class Penalty:
    """`continuation_penalty` on the completions as they were generated. trl's own decoding drops special tokens."""

    __name__ = "continuation_penalty"

    def __init__(self, student: Student, stops: list[int]) -> None:
        self.student, self.stops = student, stops

    def __call__(self, prompts: list[Any], completion_ids: list[list[int]], **_: Any) -> list[float]:
        responses = (self.student.response(ids, self.stops) for ids in completion_ids)
        return continuation_penalty(prompts, [None if truncated else text for text, truncated in responses])


def reinforce(
    problems: Sequence[Problem], name: str, settings: Mapping[str, Any], output: Path, seed: int, penalty: float = 0
) -> dict[str, Any]:
    from trl import GRPOConfig, GRPOTrainer

    if penalty:
        settings = {**settings, "reward_weights": [1.0, penalty]}
    arguments = trl_setup.trainer_arguments(GRPOConfig, settings, output, seed)
    if len(problems) < (needed := (arguments.generation_batch_size or 0) // (arguments.num_generations or 1)):
        raise HCCError(
            f"One GRPO batch needs {needed} problems, but there are only {len(problems)}. "
            "Give more problems, or lower grpo.effective_batch_size."
        )
    student = Student.open(name)
    data = digest_of_problems(problems)
    if report := trl_setup.begin("grpo", student, settings, output, seed=seed, data=data):
        return report

    model = trl_setup.load(student, settings)
    student.tokenizer.eos_token_id = student.stop
    reward = Reward(student, model.generation_config.eos_token_id)
    rows = Dataset.from_list([{"prompt": messages_for(each.question), "gold": each.gold} for each in problems])
    rewards: list[Any] = [reward, Penalty(student, reward.stops)] if penalty else [reward]
    trainer = GRPOTrainer(model, rewards, arguments, rows, processing_class=student.tokenizer)
    trl_setup.train(trainer, student, output, (problem.question for problem in problems))
    clipped = [
        entry["completions/clipped_ratio"]
        for entry in trainer.state.log_history
        if "completions/clipped_ratio" in entry
    ]
    share = sum(clipped) / len(clipped) if clipped else reward.verdicts["truncated"] / max(1, reward.verdicts.total())
    return trl_setup.finish(trainer, output, {"verdicts": reward.verdicts, "truncated_share": share})
