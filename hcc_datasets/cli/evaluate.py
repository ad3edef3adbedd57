"""`hcc eval`: measure a model on a benchmark, or grade existing outputs."""

from pathlib import Path
from typing import Annotated

import typer

from hcc_datasets.cli import flags
from hcc_datasets.errors import HCCError, require


def evaluate(
    output: flags.Output,
    benchmark: Annotated[
        str | None,
        typer.Argument(
            help="The benchmark: math500, amc23, gsm8k, aime24, aime25, mmlu, gpqa, mbpp+ or humaneval+, or your own "
            "Hub dataset, folder or file of problems."
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(help="The model to evaluate: a Hub name or a folder. With --server, its name on that server."),
    ] = None,
    predictions: Annotated[
        str | None,
        typer.Option(
            help="Grade existing outputs instead of running a model: a file or dataset with the columns question, "
            "response and gold (the correct answer)."
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The benchmark's name in tables of results. By default, the name of its source.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=VALUE",
            help="Evaluate only the rows with this value, such as subject=college_physics. Can be repeated.",
            rich_help_panel="Source",
        ),
    ] = None,
    code: Annotated[
        bool,
        typer.Option(
            "--code",
            help="Treat the problems as programming tasks. The programs are written to evalplus.jsonl, for you to "
            "test with EvalPlus.",
            rich_help_panel="Programming tasks",
        ),
    ] = False,
    evalplus_results: Annotated[
        Path | None,
        typer.Option(
            help="The results file from running EvalPlus on evalplus.jsonl.", rich_help_panel="Programming tasks"
        ),
    ] = None,
    training_data: Annotated[
        str | None,
        typer.Option(
            help="A training corpus to check for contamination. Benchmark problems that occur in it are reported."
        ),
    ] = None,
    continuation: Annotated[
        bool,
        typer.Option(
            help="Run the cutter on the outputs, to measure how many continue after their answer is settled.",
            rich_help_panel="Cutter",
        ),
    ] = True,
    limit: flags.Limit = None,
    config: flags.Config = None,
    split: flags.Splits = None,
    revision: flags.Revision = None,
    question_column: flags.QuestionColumn = None,
    response_column: flags.ResponseColumns = None,
    reasoning_column: flags.ReasoningColumn = None,
    gold_column: flags.GoldColumn = None,
    samples: flags.Samples = 1,
    system: flags.System = None,
    temperature: flags.Temperature = 0.0,
    top_p: flags.TopP = 1.0,
    top_k: flags.TopK = 0,
    max_tokens: flags.MaxTokens = 16384,
    seed: flags.Seed = 0,
    batch_size: Annotated[
        int, typer.Option(min=1, help="How many prompts a local model answers at once.", rich_help_panel="Sampling")
    ] = 16,
    cutter: flags.Cutter = None,
    device: flags.Device = None,
    dtype: flags.Dtype = None,
    server: flags.OptionalServerUrl = None,
    concurrency: flags.Concurrency = 8,
    timeout: flags.Timeout = 600,
    retries: flags.Retries = 4,
    request: flags.RequestFields = None,
    key_variable: flags.KeyVariable = "OPENAI_API_KEY",
) -> None:
    """Measure a model's accuracy on a benchmark, or grade existing outputs.

    Give either a benchmark and --model, or --predictions. Resumes after an interruption.
    """
    if benchmark:
        require("grade", "math_verify")
    runs_a_model = benchmark and model and not predictions
    grades_predictions = predictions and not (benchmark or model or server)
    if not (runs_a_model or grades_predictions):
        raise HCCError("Give either a benchmark and --model, or --predictions.")
    from hcc_datasets.experiments.evaluation import answering
    from hcc_datasets.experiments.evaluation import run as evaluation
    from hcc_datasets.experiments.evaluation.benchmarks import BENCHMARKS, Benchmark
    from hcc_datasets.labelling.server import Sampling, Server
    from hcc_datasets.layouts.detection import Columns
    from hcc_datasets.names import public_name

    source = predictions or benchmark or ""
    known = (
        BENCHMARKS[source] if benchmark in BENCHMARKS and not Path(source).exists() else Benchmark(source, None, None)
    )
    rows = evaluation.benchmark_rows(
        known, config=config, splits=split or (), revision=revision, only=only, limit=limit
    )
    job = evaluation.Evaluation(
        output,
        name or public_name(source) or "",
        code or known.code,
        evalplus_results,
        training_data,
        typer.echo,
        needs_gold=not continuation,
    )
    if model:
        sampling = Sampling(temperature, top_p, top_k, max_tokens)
        answerer: answering.Answerer = answering.LocalModel(model, sampling, seed, batch_size, device, dtype)
        if server:
            client = Server(server, model, key_variable=key_variable, timeout=timeout, retries=retries, fields=request)
            answerer = answering.by_server(client, sampling, seed, concurrency)
        asked = evaluation.Asked(
            model, sampling, samples, system, seed, is_local=not server, request=client.changes if server else None
        )
        outputs = job.generate(rows, asked, answerer, question_column=question_column, gold_column=gold_column)
    else:
        outputs = job.read(
            rows, Columns.of(question_column, response_column, reasoning_column, gold_column=gold_column)
        )
    lines = job.score(outputs, {"model": cutter, "device": device} if continuation else None)
    typer.echo("\n".join(lines))
    flags.warn(job.warnings)
