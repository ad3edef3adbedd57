"""`hcc label`: make training labels with a large model."""

import typer

from hcc_datasets.cli import flags


def label(
    source: flags.Sources,
    output: flags.Output,
    server: flags.ServerUrl,
    model: flags.ServerModel,
    limit: flags.Limit = None,
    config: flags.Config = None,
    split: flags.Splits = None,
    revision: flags.Revision = None,
    question_column: flags.QuestionColumn = None,
    response_column: flags.ResponseColumns = None,
    reasoning_column: flags.ReasoningColumn = None,
    max_tokens: flags.MaxTokens = 4096,
    concurrency: flags.Concurrency = 8,
    timeout: flags.Timeout = 600,
    retries: flags.Retries = 4,
    request: flags.RequestFields = None,
    key_variable: flags.KeyVariable = "OPENAI_API_KEY",
) -> None:
    """Ask a large model to label where each trace's answer is settled.

    That model, called the editor, runs on an OpenAI-compatible server. The labels
    are the input of `hcc train`. Resumes after an interruption.
    """
    from hcc_datasets.labelling.editor import Editor
    from hcc_datasets.labelling.labels import LABELS
    from hcc_datasets.labelling.server import Sampling, Server
    from hcc_datasets.layouts.detection import Columns
    from hcc_datasets.layouts.examples import counted, read_examples
    from hcc_datasets.sources.reading import read_rows

    client = Server(server, model, key_variable=key_variable, timeout=timeout, retries=retries, fields=request)
    rows = read_rows(source, usual_split="train", config=config, splits=split or (), revision=revision, limit=limit)
    examples, left_out = read_examples(rows, Columns.of(question_column, response_column, reasoning_column), typer.echo)
    summary = Editor(client, Sampling(max_tokens=max_tokens), concurrency).label(examples, output, total=len(examples))
    typer.echo(f"Rows: {counted(summary['rows'] + left_out)}. The labels are in {output / LABELS}.")
    typer.echo(flags.tokens_used(summary))
    flags.warn(summary["warnings"])
