"""`hcc clean`: cut every trace of a corpus and write the result to a folder."""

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
    decision: Annotated[
        str | None,
        typer.Option(
            help="How to choose the cut. 'risk' keeps early cuts within --risk. 'most_likely' takes the likeliest "
            "sentence, with no such bound. By default, the cutter's own setting.",
            rich_help_panel="Cutter",
        ),
    ] = None,
    device: flags.Device = None,
    dtype: flags.Dtype = None,
    token_budget: flags.TokenBudget = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=VALUE",
            help="Cut only the rows with this value, and copy the others unchanged. Can be repeated.",
            rich_help_panel="Which rows to cut",
        ),
    ] = None,
    programming: flags.Programming = False,
    answer_first: Annotated[
        Literal["keep", "excise", "drop"],
        typer.Option(
            help="What to do with a trace that states its answer before deriving it: keep it and only count it, "
            "excise (delete) that statement, or drop the row.",
            rich_help_panel="Answers stated before they are derived",
        ),
    ] = "keep",
    answer_first_rule: Annotated[
        Literal["given", "first_line"],
        typer.Option(
            help="How to find such a statement. 'given' looks for a sentence that states the answer without "
            "derivation. 'first_line' (Lee et al.) takes the line where the answer first appears, if it is in "
            "the first fifth of the reasoning. That can delete real conclusions, so use it only on traces "
            "written with the answer shown.",
            rich_help_panel="Answers stated before they are derived",
        ),
    ] = "given",
    only_correct: Annotated[
        bool,
        typer.Option(
            "--only-correct",
            help="Cut only the traces whose answer matches the gold (known correct) answer, and copy the others "
            "unchanged.",
            rich_help_panel="Which rows to cut",
        ),
    ] = False,
    gold_column: flags.GoldColumn = None,
    tokenizer: Annotated[
        str | None,
        typer.Option(
            help="The tokenizer of the model that you will train. It counts the tokens saved, and recounts columns "
            "such as num_tokens."
        ),
    ] = None,
    limit: flags.Limit = None,
    shard_size: Annotated[
        int | None, typer.Option(min=1, help="How many rows go in each Parquet file. By default, 1,000.")
    ] = None,
    reuse: Annotated[
        Path | None,
        typer.Option(
            help="The output folder of a finished run on the same source. Its stored probabilities are reused, so "
            "trying another --risk does not run the cutter again."
        ),
    ] = None,
    num_proc: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="How many processes cut rows. By default, one for each core that this job may use.",
            rich_help_panel="Several processes",
        ),
    ] = None,
    rank: Annotated[
        int | None,
        typer.Option(
            min=0,
            help="The number of this process, counted from 0. By default, $RANK or $SLURM_PROCID.",
            rich_help_panel="Several processes",
        ),
    ] = None,
    world_size: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="How many processes share the work and the output folder. By default, $WORLD_SIZE or $SLURM_NTASKS.",
            rich_help_panel="Several processes",
        ),
    ] = None,
    push_to_hub: Annotated[
        str | None,
        typer.Option(
            metavar="REPO",
            help="Upload the cleaned corpus and its dataset card to this Hub repository.",
            rich_help_panel="Hub",
        ),
    ] = None,
    private: flags.Private = False,
    public: Annotated[
        bool,
        typer.Option(
            "--public",
            help="Create the Hub repository as public even if the source is private or gated.",
            rich_help_panel="Hub",
        ),
    ] = False,
) -> None:
    """Cut every trace of a corpus after its answer is settled.

    Writes Parquet files with the source's columns and row order. Resumes after an interruption.
    """
    visibility = "private" if private else "public" if public else None
    if private and public:
        raise HCCError("--private and --public contradict each other. Give one of them.")
    if visibility and not push_to_hub:
        raise HCCError(
            f"--{visibility} only applies to an upload. Add --push-to-hub REPO, or leave --{visibility} out."
        )

    from hcc_datasets.sources.finding import find_source

    found = find_source(source, config=config, splits=split or (), revision=revision)

    from hcc_datasets.corpus.folder import Folder
    from hcc_datasets.corpus.manifest import Settings
    from hcc_datasets.corpus.run import Job
    from hcc_datasets.corpus.shards import Worker

    worker = Worker.of(rank, world_size, num_proc)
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
    hardware = {"device": device, "token_budget": token_budget}
    Job(
        found, output, settings, cutter, hardware, streaming, earlier, push_to_hub, visibility, worker, typer.echo
    ).run()
