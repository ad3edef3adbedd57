"""`hcc eval`."""

from pathlib import Path
from typing import Annotated

import typer

from hcc_datasets.cli import flags
from hcc_datasets.errors import HCCError, require


def evaluate(
    output: flags.Output,
    benchmark: Annotated[
        str | None,
        typer.Argument(help="math500, amc23, gsm8k, aime24, aime25, mmlu, gpqa, mbpp+, humaneval+, or any source."),
    ] = None,
    model: Annotated[str | None, typer.Option(help="A Hub name or a folder, or with --server its model.")] = None,
    predictions: Annotated[str | None, typer.Option(help="Grade these rows of question, response and gold.")] = None,
    name: Annotated[str | None, typer.Option(help="What tables call the benchmark.")] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Just these rows, such as a subject.")
    ] = None,
    code: Annotated[bool, typer.Option("--code", help="Programming tasks, which EvalPlus grades.")] = False,
    evalplus_results: Annotated[Path | None, typer.Option(help="What EvalPlus made of evalplus.jsonl.")] = None,
    training_data: Annotated[str | None, typer.Option(help="A corpus to look for the benchmark's problems in.")] = None,
    continuation: Annotated[
        bool, typer.Option(help="Run the cutter over the outputs, for their continuation rate.")
    ] = True,
    limit: flags.Limit = None,
    config: flags.Config = None,
    split: flags.Splits = None,
    revision: flags.Revision = None,
    question_column: flags.QuestionColumn = None,
    response_column: flags.ResponseColumns = None,
    gold_column: flags.GoldColumn = None,
    samples: flags.Samples = 1,
    system: flags.System = None,
    temperature: flags.Temperature = 0.0,
    top_p: flags.TopP = 1.0,
    top_k: flags.TopK = 0,
    max_tokens: flags.MaxTokens = 16384,
    seed: flags.Seed = 0,
    batch_size: Annotated[int, typer.Option(min=1, help="Prompts that transformers answers at once.")] = 16,
    cutter: flags.Cutter = None,
    device: flags.Device = None,
    dtype: flags.Dtype = None,
    server: flags.OptionalServerUrl = None,
    concurrency: flags.Concurrency = 8,
    timeout: flags.Timeout = 600,
    retries: flags.Retries = 4,
    key_variable: flags.KeyVariable = "OPENAI_API_KEY",
) -> None:
    """Measure a student on a benchmark, or grade outputs that you have. A stopped run goes on."""
    require("grade", "math_verify")
    if bool(predictions) == bool(benchmark) or bool(benchmark) != bool(model) or (server and not model):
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
        output, name or public_name(source) or "", code or known.code, evalplus_results, training_data
    )
    if model:
        sampling = Sampling(temperature, top_p, top_k, max_tokens)
        answerer: answering.Answerer = answering.LocalModel(model, sampling, seed, batch_size, device, dtype)
        if server:
            client = Server(server, model, key_variable=key_variable, timeout=timeout, retries=retries)
            answerer = answering.by_server(client, sampling, seed, concurrency)
        asked = evaluation.Asked(model, sampling, samples, system, seed, is_local=not server)
        outputs = job.generate(rows, asked, answerer, question_column=question_column, gold_column=gold_column)
    else:
        outputs = job.read(rows, Columns.of(question_column, response_column), gold_column)
    lines = job.score(outputs, {"model": cutter, "device": device} if continuation else None)
    typer.echo("\n".join(lines))
    flags.warn(job.warnings)
