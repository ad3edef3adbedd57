"""`hcc audit`: report on a sample of a corpus without changing it."""

from pathlib import Path
from typing import Annotated

import typer

from hcc_datasets.cli import flags
from hcc_datasets.errors import HCCError
from hcc_datasets.outputs import check_output
from hcc_datasets.plots import COLOURS


def audit(
    source: flags.Sources,
    output: Annotated[Path, typer.Option(help="The folder to write report.html and summary.json to.")],
    sample: Annotated[int, typer.Option(min=1, help="How many rows to sample at random.")] = 200,
    diagnose: Annotated[
        int,
        typer.Option(
            min=0,
            help="How many sampled traces a language model also reads, to compare the kept and removed text. This is "
            "the slow part, and 0 skips it.",
            rich_help_panel="Diagnostics",
        ),
    ] = 50,
    seed: flags.Seed = 0,
    by: Annotated[
        list[str] | None,
        typer.Option(
            help="Break the results down by this column. Can be repeated. By default, any column named generator, "
            "source, domain, model or arm."
        ),
    ] = None,
    overlay: Annotated[
        list[str] | None,
        typer.Option(
            help="Another dataset to compare with in the tables and plots, such as a student model's outputs. Can be "
            "repeated."
        ),
    ] = None,
    evaluator: Annotated[
        str | None,
        typer.Option(
            help="The causal language model that reads traces for --diagnose: a Hub name or a folder. By default, "
            "SmolLM2-135M-Instruct.",
            rich_help_panel="Diagnostics",
        ),
    ] = None,
    boundary_column: Annotated[
        str | None,
        typer.Option(
            help="A column of character offsets, such as your own labels, that divides kept from removed text in the "
            "diagnostics. By default they use the cutter's cut.",
            rich_help_panel="Diagnostics",
        ),
    ] = None,
    config: flags.Config = None,
    split: flags.Splits = None,
    revision: flags.Revision = None,
    streaming: flags.Streaming = False,
    limit: flags.Limit = None,
    question_column: flags.QuestionColumn = None,
    response_column: flags.ResponseColumns = None,
    reasoning_column: flags.ReasoningColumn = None,
    gold_column: flags.GoldColumn = None,
    cutter: flags.Cutter = None,
    risk: flags.Risk = None,
    keep_check: flags.KeepCheck = False,
    programming: flags.Programming = False,
    device: flags.Device = None,
    dtype: flags.Dtype = None,
    token_budget: flags.TokenBudget = None,
    tokenizer: flags.Tokenizer = None,
    max_length: flags.MaxLength = None,
    labels: Annotated[
        list[Path] | None,
        typer.Option(
            help="A label file of randomly chosen traces of this corpus, such as the report's review downloads. The "
            "risk is measured on it. Can be repeated.",
            rich_help_panel="Your labels",
        ),
    ] = None,
    wanted_risk: Annotated[
        float,
        typer.Option(
            min=0.001,
            max=0.5,
            help="With --labels or --server, find the --risk setting that cuts at most this share of your traces too "
            "early.",
            rich_help_panel="Your labels",
        ),
    ] = 0.03,
    server: flags.OptionalServerUrl = None,
    model: flags.OptionalServerModel = None,
    max_tokens: flags.MaxTokens = 4096,
    concurrency: flags.Concurrency = 8,
    timeout: flags.Timeout = 600,
    retries: flags.Retries = 4,
    request: flags.RequestFields = None,
    key_variable: flags.KeyVariable = "OPENAI_API_KEY",
) -> None:
    """Preview what cleaning would delete from a corpus.

    Cuts a random sample of rows and writes an HTML report that opens offline. The corpus is not changed.
    """
    from hcc_datasets.sources.finding import find_source
    from hcc_datasets.sources.sampling import draw_sample

    if len(overlay or ()) >= len(COLOURS):
        raise HCCError(f"The plots have room for at most {len(COLOURS) - 1} overlays. Give --overlay fewer times.")
    if bool(server) != bool(model):
        raise HCCError("To have a large model label the sample, give both --server and --model.")
    if max_length and not tokenizer:
        raise HCCError("--max-length counts a student's tokens. Give its --tokenizer too.")
    sources = [find_source(source, config=config, splits=split or (), revision=revision)]
    sources += [find_source([name]) for name in overlay or ()]
    check_output(
        output, marker="report.html", writes=["summary.json"], sources=[path for each in sources for path in each.paths]
    )
    samples = [draw_sample(each, sample, seed, limit) for each in sources]

    from hcc_datasets.labelling.editor import Editor
    from hcc_datasets.labelling.server import Sampling, Server
    from hcc_datasets.report.own_labels import OwnLabels
    from hcc_datasets.report.run import Audit

    editor = None
    if server and model:
        client = Server(server, model, key_variable=key_variable, timeout=timeout, retries=retries, fields=request)
        editor = Editor(client, Sampling(max_tokens=max_tokens), concurrency)
    reading = {"config": config, "split": split, "revision": revision, "streaming": streaming, "limit": limit}
    columns = {
        "question_column": question_column,
        "response_column": response_column,
        "reasoning_column": reasoning_column,
        "gold_column": gold_column,
    }
    cutting = {"cutter": cutter, "risk": risk, "keep_check": keep_check, "programming": programming}
    hardware = {"device": device, "dtype": dtype, "token_budget": token_budget}
    Audit(
        output=output,
        source=source,
        reading=reading,
        columns=columns,
        cutting=cutting,
        hardware=hardware,
        seed=seed,
        by=by or (),
        boundary=boundary_column,
        diagnose=diagnose,
        evaluator=evaluator,
        tokenizer=tokenizer,
        max_length=max_length,
        own_labels=OwnLabels(labels or (), editor, wanted_risk, sources[0], limit) if labels or editor else None,
        say=typer.echo,
    ).run(samples)
