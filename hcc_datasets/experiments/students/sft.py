"""`hcc sft`: fine-tune with trl, after checking that every example keeps its whole trace and ends on a stop token."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from datasets import Dataset

from hcc_datasets.digests import digest_of
from hcc_datasets.errors import HCCError
from hcc_datasets.experiments.students import trl_setup
from hcc_datasets.experiments.students.student import IGNORED, Student, tokenized
from hcc_datasets.intervals import mean
from hcc_datasets.layouts.examples import Example, counted


def fine_tune(
    examples: Sequence[Example], left_out: Counter[str], name: str, settings: Mapping[str, Any], output: Path, seed: int
) -> dict[str, Any]:
    from trl import SFTConfig, SFTTrainer

    if settings.get("packing") and settings.get("packing_strategy") == "wrapped":
        raise HCCError("Wrapped packing cuts traces in two. Choose another packing_strategy.")
    arguments = trl_setup.trainer_arguments(
        SFTConfig, {"max_length": None, "save_total_limit": 1, **settings}, output, seed
    )
    student = Student.open(name)
    kept = list(tokenized(examples, student, arguments.max_length, left_out))
    if not kept:
        raise HCCError(f"No example is left to train on ({counted(left_out)}). Raise sft.max_length.")
    data = digest_of(example.id for example, _ in kept)
    if report := trl_setup.begin("sft", student, settings, output, seed=seed, data=data):
        return report

    rows = Dataset.from_list([row for _, row in kept])
    trainer = SFTTrainer(
        trl_setup.load(student, settings), arguments, train_dataset=rows, processing_class=student.tokenizer
    )
    check_batches(trainer, student, [row for _, row in kept])
    trl_setup.train(trainer, student, output, (example.question for example, _ in kept))
    lengths = [len(row["labels"]) - row["labels"].count(IGNORED) for _, row in kept]
    report = {
        "examples": len(kept),
        "left_out": left_out,
        "tokens": sum(lengths),
        "tokens_an_example": mean(lengths, lowest=0),
    }
    return trl_setup.finish(trainer, output, report)


def check_batches(trainer: Any, student: Student, rows: Sequence[dict[str, list[int]]]) -> None:
    """Raise an error unless trl's preprocessing and collator keep every target token, ending on the stop token."""
    given = sum(len(row["labels"]) - row["labels"].count(IGNORED) for row in rows)
    trained = 0
    for row in trainer.train_dataset:
        labels = trainer.data_collator([row])["labels"]
        labels = labels[labels != IGNORED]
        trained += len(labels) if len(labels) and labels[-1] == student.stop else 0
    if trained != given:
        raise HCCError(
            f"With these settings trl would train on {trained:,} of {given:,} tokens in turns that end on a stop "
            "token, so the student would not learn to finish. Remove the settings that truncate or mask."
        )
