"""`hcc clean`."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from hcc_datasets.cli import flags
from hcc_datasets.errors import HCCError


def clean(
    source: flags.Sources,
    output: flags.Output,
    config: flags.Config = None,
    split: flags.Splits = None,
    revision: flags.Revision = None,
    streaming: flags.Streaming = False,
    question_column: flags.QuestionColumn = None,
    response_column: flags.ResponseColumns = None,
    reasoning_column: flags.ReasoningColumn = None,
    cutter: flags.Cutter = None,
    risk: flags.Risk = None,
    keep_check: flags.KeepCheck = False,
    decision: Annotated[str | None, typer.Option(help="risk, or most_likely.", rich_help_panel="Cutter")] = None,
    device: flags.Device = None,
    dtype: flags.Dtype = None,
    token_budget: flags.TokenBudget = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Cut these rows, and pass the others through.")
    ] = None,
    programming: flags.Programming = False,
    answer_first: Annotated[
        Literal["keep", "excise", "drop"],
        typer.Option(help="What to do where the answer is stated before it is derived."),
    ] = "keep",
    answer_first_rule: Annotated[
        Literal["given", "first_line"], typer.Option(help="first_line is the paper's, for corpora known to be leaked.")
    ] = "given",
    only_correct: Annotated[bool, typer.Option("--only-correct", help="Cut just the traces that match gold.")] = False,
    gold_column: flags.GoldColumn = None,
    tokenizer: Annotated[str | None, typer.Option(help="The student's, to count savings and token columns.")] = None,
    limit: flags.Limit = None,
    shard_size: Annotated[int | None, typer.Option(min=1, help="Rows in a shard. By default 1,000.")] = None,
    reuse: Annotated[
        Path | None, typer.Option(help="An earlier output of this source, to cut again without the model.")
    ] = None,
    rank: Annotated[int | None, typer.Option(min=0, help="This process's number. By default $RANK.")] = None,
    world_size: Annotated[int | None, typer.Option(min=1, help="How many there are. By default $WORLD_SIZE.")] = None,
    push_to_hub: Annotated[str | None, typer.Option(metavar="REPO", help="Upload the corpus with its card.")] = None,
    private: flags.Private = False,
) -> None:
    """Cut every trace of a corpus, into Parquet shards with its columns and row order. A stopped run goes on."""
    if private and not push_to_hub:
        raise HCCError("--private is about the repository that --push-to-hub names. Give that too.")
    ranks = _ranks(rank, world_size)

    from hcc_datasets.sources.finding import find_source

    found = find_source(source, config=config, splits=split or (), revision=revision)

    import torch

    from hcc_datasets.corpus.folder import Folder
    from hcc_datasets.corpus.manifest import Settings
    from hcc_datasets.corpus.run import Job
    from hcc_datasets.corpus.shards import Worker

    earlier = Folder.open_finished(reuse) if reuse else None
    settings = Settings(
        risk=risk,
        keep_check=keep_check,
        decision=decision,
        dtype=dtype,
        question_column=question_column,
        response_column=response_column or [],
        reasoning_column=reasoning_column,
        only=only or [],
        programming=programming,
        answer_first=answer_first,
        answer_first_rule=answer_first_rule,
        only_correct=only_correct,
        gold_column=gold_column,
        tokenizer=tokenizer,
        limit=limit,
        shard_size=shard_size or (earlier.manifest.options if earlier else Settings()).shard_size,
    )
    if ranks[1] == 1 and not device and torch.cuda.device_count() > 1:
        typer.echo("This uses one GPU. For all of them, run `accelerate launch -m hcc_datasets clean ...`.")
    hardware = {"device": device, "token_budget": token_budget}
    Job(
        found, output, settings, cutter, hardware, streaming, earlier, push_to_hub, private, Worker(*ranks), typer.echo
    ).run()


def _ranks(rank: int | None, world_size: int | None) -> tuple[int, int, int]:
    """The rank, the world size, and the rank among this machine's devices."""
    if rank is None and world_size is None and {"RANK", "WORLD_SIZE"} <= os.environ.keys():
        rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    if (rank is None) != (world_size is None) or (rank or 0) >= (world_size or 1):
        raise HCCError("Give --rank and --world-size together, with ranks from 0 to the world size less one.")
    return rank or 0, world_size or 1, int(os.environ.get("LOCAL_RANK", rank or 0))
