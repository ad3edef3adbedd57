"""`hcc label`."""

import typer

from hcc_datasets.cli import options as shared


def label(
    source: shared.Sources,
    output: shared.Output,
    server: shared.ServerUrl,
    model: shared.ServerModel,
    limit: shared.Limit = None,
    config: shared.Config = None,
    split: shared.Splits = None,
    revision: shared.Revision = None,
    question_column: shared.QuestionColumn = None,
    response_column: shared.ResponseColumns = None,
    reasoning_column: shared.ReasoningColumn = None,
    max_tokens: shared.MaxTokens = 4096,
    concurrency: shared.Concurrency = 8,
    timeout: shared.Timeout = 600,
    retries: shared.Retries = 4,
    key_variable: shared.KeyVariable = "OPENAI_API_KEY",
) -> None:
    """Have a large model mark where each trace's answer is settled, as labels for `hcc train`. It resumes."""
    from hcc_datasets.columns.reader import Reader
    from hcc_datasets.corpus.reading import read_rows
    from hcc_datasets.experiments.editor import Editor
    from hcc_datasets.experiments.examples import counted, read_examples
    from hcc_datasets.experiments.server import Sampling, Server
    from hcc_datasets.training.labels import LABELS

    client = Server(server, model, key_variable=key_variable, timeout=timeout, retries=retries)
    rows = read_rows(source, usual_split="train", config=config, splits=split or (), revision=revision, limit=limit)
    examples, left_out = read_examples(rows, Reader.of(question_column, response_column, reasoning_column, None))
    summary = Editor(client, Sampling(max_tokens=max_tokens), concurrency).label(examples, output)
    typer.echo(f"Rows: {counted(summary['rows'] + left_out)}. The labels are in {output / LABELS}.")
    typer.echo(shared.tokens_used(summary))
    shared.warn(summary["warnings"])
