"""`hcc arms`, `hcc sft` and `hcc grpo`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from hcc_datasets.cli import flags
from hcc_datasets.cli.gpus import keep_to_one_gpu
from hcc_datasets.errors import HCCError, require

RecipeName = Annotated[str, typer.Option(help=flags.RECIPE_HELP)]


def arms(
    source: flags.Sources,
    output: flags.Output,
    arm: Annotated[
        list[str] | None,
        typer.Option(
            help="A variant to write, from the list above. Can be repeated. By default, vanilla, hcc and random."
        ),
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(help="The labels that `hcc label` wrote for this corpus. The editor arm needs them.")
    ] = None,
    student: Annotated[
        str | None,
        typer.Option(
            help="The model that you will fine-tune. Rows that it cannot train on in full are left out of every arm."
        ),
    ] = None,
    max_length: Annotated[
        int | None, typer.Option(min=1, help="Leave out rows longer than this many tokens. Needs --student.")
    ] = None,
    only_correct: Annotated[
        bool,
        typer.Option("--only-correct", help="Keep only the rows whose answer matches the gold (known correct) answer."),
    ] = False,
    seed: flags.Seed = 0,
    limit: flags.Limit = None,
    config: flags.Config = None,
    split: flags.Splits = None,
    revision: flags.Revision = None,
    question_column: flags.QuestionColumn = None,
    response_column: flags.ResponseColumns = None,
    reasoning_column: flags.ReasoningColumn = None,
    gold_column: flags.GoldColumn = None,
    cutter: flags.Cutter = None,
    risk: flags.Risk = None,
    keep_check: flags.KeepCheck = False,
    device: flags.Device = None,
) -> None:
    """Write variants (arms) of a training corpus, such as uncut, cut and randomly cut.

    All are made from the same rows, so that models trained on them can be compared. The arms are:

    vanilla    The traces, unchanged.
    hcc        Cut by the cutter.
    random     Cut at random sentences, removing as many tokens as hcc.
    heuristic  Without the tenth of the traces that most often change approach.
    editor     Cut where a large model labelled them (`hcc label`).
    excised    Without any sentence that states the answer before deriving it.
    dropped    Without the rows that have such a sentence.
    gold       With the dataset's reference solution in place of the trace.
    """
    if max_length and not student:
        raise HCCError("--max-length needs a model's tokenizer to count tokens. Give --student too.")
    from hcc_datasets.columns.cutter import HCCCutter
    from hcc_datasets.experiments.students.arms import correct_ones, write_arms
    from hcc_datasets.experiments.students.student import Student, tokenized
    from hcc_datasets.grading.grader import Grader
    from hcc_datasets.layouts.detection import Columns
    from hcc_datasets.layouts.examples import counted, read_examples
    from hcc_datasets.sources.reading import read_rows

    grader = Grader() if only_correct else None
    made = HCCCutter(cutter, risk=risk, keep_check=keep_check, device=device)
    rows = read_rows(source, usual_split="train", config=config, splits=split or (), revision=revision, limit=limit)
    columns = Columns.of(question_column, response_column, reasoning_column, gold_column=gold_column)
    examples, left_out = read_examples(rows, columns, typer.echo)
    if grader:
        examples = correct_ones(examples, grader, left_out)
    if student:
        examples = [example for example, _ in tokenized(examples, Student.open(student), max_length, left_out)]
    if not examples:
        raise HCCError(f"No row is left ({counted(left_out)}). Check the gold answers, or raise --max-length.")
    flags.warn([f"Left out of every arm: {counted(left_out)}."] if left_out else [])
    names = arm or ["vanilla", "hcc", "random"]
    for name, found in write_arms(examples, names, output, made, labels=labels, seed=seed).items():
        typer.echo(
            "{}: {rows:,} rows, {changed:,} changed, {characters:,} characters.".format(
                output / f"{name}.jsonl", **found
            )
        )


def sft(
    source: flags.Sources,
    output: flags.Output,
    model: Annotated[
        str | None,
        typer.Option(help="The model to fine-tune: a Hub name or a folder. By default, the recipe's student."),
    ] = None,
    recipe: RecipeName = "harmful-continuation",
    changes: flags.Changes = None,
    seed: flags.Seed = 0,
    limit: flags.Limit = None,
    config: flags.Config = None,
    split: flags.Splits = None,
    revision: flags.Revision = None,
    question_column: flags.QuestionColumn = None,
    response_column: flags.ResponseColumns = None,
    reasoning_column: flags.ReasoningColumn = None,
) -> None:
    """Fine-tune a student model on a corpus of traces, with trl.

    Checks first that no trace is truncated or dropped by the chat template. Resumes after an interruption.
    """
    require("experiments", "trl")
    keep_to_one_gpu()
    from collections import Counter

    from hcc_datasets.experiments.recipe import read_recipe
    from hcc_datasets.layouts.detection import Columns
    from hcc_datasets.layouts.examples import counted, read_examples
    from hcc_datasets.sources.reading import read_rows

    settings = read_recipe(recipe, changes or ())
    if not (student := model or settings.get("student")):
        raise HCCError("The recipe does not name a student model to fine-tune. Give --model.")
    rows = read_rows(source, usual_split="train", config=config, splits=split or (), revision=revision, limit=limit)
    examples, left_out = read_examples(rows, Columns.of(question_column, response_column, reasoning_column), typer.echo)

    from hcc_datasets.experiments.students.sft import fine_tune

    report = fine_tune(examples, left_out, student, settings["sft"], output, seed)
    if _is_main():
        flags.warn([f"Not trained on: {counted(Counter(report['left_out']))}."] if report["left_out"] else [])
        typer.echo(
            f"Trained on {report['examples']:,} examples of {report['tokens']:,} tokens in all. Saved in {output}."
        )


def grpo(
    source: flags.Sources,
    output: flags.Output,
    model: Annotated[str, typer.Option(help="The model to start from, usually an output folder of `hcc sft`.")],
    continuation_penalty: Annotated[
        float,
        typer.Option(
            min=0,
            max=0.99,
            help="The weight of a second reward, for stopping once the answer is derived. A correct answer earns 1, so "
            "it always beats a wrong one. 0.3 is a reasonable start.",
        ),
    ] = 0,
    recipe: RecipeName = "harmful-continuation",
    changes: flags.Changes = None,
    seed: flags.Seed = 0,
    limit: flags.Limit = None,
    config: flags.Config = None,
    split: flags.Splits = None,
    revision: flags.Revision = None,
    question_column: flags.QuestionColumn = None,
    gold_column: flags.GoldColumn = None,
) -> None:
    """Train a student model further with reinforcement learning (GRPO).

    The reward is a correct final answer. Checkpoints are kept, so that you can
    compare them. Resumes after an interruption.
    """
    require("experiments", "trl", "math_verify")
    keep_to_one_gpu()
    from hcc_datasets.experiments.problems import usable_problems
    from hcc_datasets.experiments.recipe import read_recipe
    from hcc_datasets.sources.reading import read_rows

    settings = read_recipe(recipe, changes or ())
    rows = list(
        read_rows(source, usual_split="train", config=config, splits=split or (), revision=revision, limit=limit)
    )
    problems = usable_problems(rows, typer.echo, question_column=question_column, gold_column=gold_column)

    from hcc_datasets.experiments.students.grpo import reinforce

    report = reinforce(problems, model, settings["grpo"], output, seed, continuation_penalty)
    if _is_main():
        verdicts = ", ".join(f"{count:,} {name}" for name, count in report["verdicts"].items())
        typer.echo(f"{report['steps']:,} steps. This process graded {verdicts}. Saved in {output}.")
        if report["truncated_share"] > 0:
            flags.warn(
                [
                    f"{report['truncated_share']:.0%} of completions hit max_completion_length and got no reward. To "
                    "raise it, use --set grpo.max_completion_length=N."
                ]
            )


def _is_main() -> bool:
    return os.environ.get("RANK", "0") == "0"
