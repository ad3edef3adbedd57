"""`hcc audit`: report on a sample of a corpus without changing it."""

import shlex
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
) -> None:
    """Preview what cleaning would delete from a corpus.

    Cuts a random sample of rows and writes an HTML report that opens offline. The corpus is not changed.
    """
    from hcc_datasets.sources.finding import find_source
    from hcc_datasets.sources.sampling import draw_sample

    if len(overlay or ()) >= len(COLOURS):
        raise HCCError(f"The plots have room for at most {len(COLOURS) - 1} overlays. Give --overlay fewer times.")
    sources = [find_source(source, config=config, splits=split or (), revision=revision)]
    sources += [find_source([name]) for name in overlay or ()]
    check_output(
        output, marker="report.html", writes=["summary.json"], sources=[path for each in sources for path in each.paths]
    )
    samples = [draw_sample(each, sample, seed, limit) for each in sources]

    from hcc_datasets.corpus.manifest import as_flags
    from hcc_datasets.report.run import Audit

    reading = {"config": config, "split": split, "revision": revision, "streaming": streaming, "limit": limit}
    columns = {
        "question_column": question_column,
        "response_column": response_column,
        "reasoning_column": reasoning_column,
        "gold_column": gold_column,
    }
    cutting = {"cutter": cutter, "risk": risk, "keep_check": keep_check, "programming": programming}
    hardware = {"device": device, "dtype": dtype, "token_budget": token_budget}
    command = shlex.join(["hcc", "clean", *source, "--output", "cleaned", *as_flags({**reading, **columns, **cutting})])
    Audit(
        output, command, columns, cutting, hardware, seed, by or (), boundary_column, diagnose, evaluator, typer.echo
    ).run(samples)
