"""`hcc generate` and `hcc screen`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hcc_datasets.cli import flags
from hcc_datasets.errors import HCCError


def generate(
    source: flags.Sources,
    output: flags.Output,
    server: flags.ServerUrl,
    model: flags.ServerModel,
    arm: Annotated[
        list[str] | None,
        typer.Option(help="A way to prompt the teacher, from the list above. Can be repeated. By default, blind."),
    ] = None,
    rescue: Annotated[
        bool,
        typer.Option(
            "--rescue",
            help="Where every blind sample of a problem is wrong, sample again with the answer shown, and write the "
            "combined corpus too.",
        ),
    ] = False,
    code: Annotated[
        bool,
        typer.Option(
            "--code",
            help="Treat the problems as programming tasks, whose answer is a reference solution. Test the programs "
            "with --check or --verdicts.",
            rich_help_panel="Grading",
        ),
    ] = False,
    check: Annotated[
        str | None,
        typer.Option(
            metavar="FILE.py:FUNCTION",
            help="Grade with your own function. It gets the problem's row and the reply, and returns whether the "
            "reply is correct.",
            rich_help_panel="Grading",
        ),
    ] = None,
    verdicts: Annotated[
        Path | None,
        typer.Option(
            help="Grade with your own test results: a file with the id of each row of samples.jsonl and whether it "
            "passed.",
            rich_help_panel="Grading",
        ),
    ] = None,
    passed_column: Annotated[
        str, typer.Option(help="The column of --verdicts that says whether a sample passed.", rich_help_panel="Grading")
    ] = "passed",
    samples: flags.Samples = 2,
    limit: flags.Limit = None,
    config: flags.Config = None,
    split: flags.Splits = None,
    revision: flags.Revision = None,
    question_column: flags.QuestionColumn = None,
    gold_column: flags.GoldColumn = None,
    system: flags.System = None,
    temperature: flags.Temperature = 0.6,
    top_p: flags.TopP = 0.95,
    top_k: flags.TopK = 20,
    max_tokens: flags.MaxTokens = 16384,
    seed: flags.Seed = 0,
    concurrency: flags.Concurrency = 8,
    timeout: flags.Timeout = 600,
    retries: flags.Retries = 4,
    request: flags.RequestFields = None,
    key_variable: flags.KeyVariable = "OPENAI_API_KEY",
) -> None:
    """Sample reasoning traces from a teacher model, and keep the correct ones.

    Resumes after an interruption. Each --arm is a variant of the prompt, in which the teacher is:

    blind         Shown only the question, without the answer.
    rationalize   Told the answer and asked to arrive at it.
    derive-first  Told the answer, but asked to derive it from scratch.
    final-check   Asked to solve the problem, then to compare with the answer.
    out-of-band   Shown the answer as metadata that it must not use.
    """
    from hcc_datasets.experiments.problems import usable_problems
    from hcc_datasets.experiments.teachers import generation
    from hcc_datasets.experiments.teachers import verdicts as verdict_sources
    from hcc_datasets.labelling.journal import SAMPLES
    from hcc_datasets.labelling.server import Sampling, Server
    from hcc_datasets.sources.reading import read_rows

    arms = generation.check_arms([*(["blind"] if rescue or not arm else []), *(arm or [])])
    if check and verdicts:
        raise HCCError("--check and --verdicts both say which traces are correct. Give one of them.")
    if rescue and code and not (check or verdicts):
        raise HCCError(
            "--rescue with --code needs test results to tell which samples failed. Give --check or --verdicts too."
        )
    if check:
        judge = verdict_sources.by_function(check)
    elif verdicts:
        judge = verdict_sources.by_column(verdicts, passed_column)
    else:
        judge = (lambda *_: verdict_sources.UNGRADED) if code else verdict_sources.by_grader()
    client = Server(server, model, key_variable=key_variable, timeout=timeout, retries=retries, fields=request)
    rows = read_rows(source, usual_split="train", config=config, splits=split or (), revision=revision, limit=limit)
    shows_the_answer = arms != ["blind"] or rescue
    grades_against_gold = not (code or check or verdicts)
    needs_gold = shows_the_answer or grades_against_gold
    problems = usable_problems(
        list(rows),
        typer.echo,
        question_column=question_column,
        gold_column=gold_column,
        code=code,
        needs_gold=needs_gold,
    )
    sampling = Sampling(temperature, top_p, top_k, max_tokens)
    teacher = generation.Teacher(client, sampling, samples, system, code, seed, concurrency)
    summary = generation.generate(problems, teacher, output, arms=arms, rescue=rescue, check=judge)

    for name, counts in summary["samples"].items():
        typer.echo(f"{name}: {', '.join(f'{count:,} {verdict}' for verdict, count in counts.most_common())}.")
    typer.echo(flags.tokens_used(summary))
    flags.warn(client.warnings(teacher.failures))
    if corpora := ", ".join(f"{name} ({count:,})" for name, count in summary["corpora"].items()):
        typer.echo(f"Corpora in {output / generation.CORPORA}: {corpora}.")
    elif code and not (check or verdicts):
        typer.echo(f"Test the programs in {output / SAMPLES}, and run this again with your results as --verdicts.")
    else:
        typer.echo(f"No problem was solved in every arm, so there is no corpus. The traces are in {output / SAMPLES}.")


def screen(
    output: flags.Output,
    problems: Annotated[
        list[str] | None,
        typer.Argument(help="The problems to sample traces for, with --server: a Hub dataset, a folder or files."),
    ] = None,
    blind: Annotated[
        str | None,
        typer.Option(help="A file or dataset of existing traces that the teacher wrote without seeing the answer."),
    ] = None,
    leaked: Annotated[
        str | None,
        typer.Option(help="A file or dataset of traces for the same problems, written with the answer shown."),
    ] = None,
    answer: Annotated[
        Literal["gold", "box"] | None,
        typer.Option(
            help="Which answer to look for in a trace: gold (the dataset's correct answer) or box (the trace's own "
            "boxed answer). By default, gold with --blind and --leaked, and box with --server."
        ),
    ] = None,
    server: flags.OptionalServerUrl = None,
    model: flags.OptionalServerModel = None,
    samples: flags.Samples = 2,
    limit: Annotated[int, typer.Option(min=1, help="With --server, how many problems to sample traces for.")] = 200,
    config: flags.Config = None,
    split: flags.Splits = None,
    question_column: flags.QuestionColumn = None,
    response_column: flags.ResponseColumns = None,
    gold_column: flags.GoldColumn = None,
    system: flags.System = None,
    top_k: flags.TopK = 20,
    max_tokens: flags.MaxTokens = 16384,
    concurrency: flags.Concurrency = 8,
    timeout: flags.Timeout = 600,
    retries: flags.Retries = 4,
    request: flags.RequestFields = None,
    key_variable: flags.KeyVariable = "OPENAI_API_KEY",
) -> None:
    """Measure how much more often a teacher states the answer early when it is shown the answer.

    The answer-first rate (AFR) is the share of traces whose answer appears in the
    first fifth of the reasoning. ΔAFR is that rate with the answer shown, minus
    the rate without. It gives a rough prediction of the accuracy that a student
    loses by training on traces written with the answer shown (Lee et al.).

    Give either --blind and --leaked, or problems with --server and --model.
    """
    from dataclasses import replace

    from hcc_datasets.columns.answer_first import AnswerFirst
    from hcc_datasets.experiments.problems import usable_problems
    from hcc_datasets.experiments.teachers import generation, screening
    from hcc_datasets.labelling.server import Server
    from hcc_datasets.sources.reading import read_rows

    if blind and leaked and not (problems or server):
        columns = {"question_column": question_column, "response_column": response_column, "gold_column": gold_column}
        measurer = AnswerFirst(answer=answer or "gold", statistic_only=True, **columns)  # type: ignore[arg-type]
        flags.warn(["--config and --split apply to problems, not to --blind and --leaked."] if config or split else [])
        arms = screening.read_arms([blind, leaked], measurer, typer.echo)
    elif problems and server and model and not (blind or leaked):
        client = Server(server, model, key_variable=key_variable, timeout=timeout, retries=retries, fields=request)
        rows = list(read_rows(problems, usual_split="train", config=config, splits=split or (), limit=limit))
        sampling = replace(generation.PAPER_SAMPLING, top_k=top_k, max_tokens=max_tokens)
        teacher = generation.Teacher(client, sampling, samples, system, concurrency=concurrency)
        asked = usable_problems(rows, typer.echo, question_column=question_column, gold_column=gold_column)
        arms, unfinished = screening.sample_arms(
            teacher, asked, output, AnswerFirst(answer=answer or "box", statistic_only=True)
        )
        flags.warn(client.warnings(teacher.failures))
        flags.warn([f"{unfinished:,} traces did not finish and are left out."] if unfinished else [])
    else:
        raise HCCError("Give either --blind and --leaked, or problems with --server and --model.")
    typer.echo("\n".join(screening.report(screening.screen(arms[0], arms[1], output))))
    typer.echo(f"Wrote screen.json and positions.png in {output}.")
