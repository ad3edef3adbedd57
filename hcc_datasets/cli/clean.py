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
            "whose teacher model was shown the answer.",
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
    tokenizer: flags.Tokenizer = None,
    max_length: flags.MaxLength = None,
    drop_too_long: Annotated[
        bool,
        typer.Option(
            "--drop-too-long",
            help="Leave out the rows that are too long even after a safe cut, and save them in dropped/. By default "
            "they stay whole.",
            rich_help_panel="Student",
        ),
    ] = False,
    corrections: Annotated[
        Path | None,
        typer.Option(help="A label file, whose cuts are used in place of the cutter's.", rich_help_panel="Your labels"),
    ] = None,
    risk_from: Annotated[
        Path | None,
        typer.Option(
            help="The output of an audit with labels. Use the risk setting that it found, and state it on the card.",
            rich_help_panel="Your labels",
        ),
    ] = None,
    server: flags.OptionalServerUrl = None,
    model: flags.OptionalServerModel = None,
    editor_share: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=1,
            help="The share of traces that the model on --server decides, starting with those that the cutter is "
            "least sure of. By default, 0.3.",
            rich_help_panel="Server",
        ),
    ] = None,
    editor_passed_over: Annotated[
        bool,
        typer.Option(
            "--editor-passed-over",
            help="Also send that model the programs and open-ended traces, which the cutter leaves whole.",
            rich_help_panel="Server",
        ),
    ] = False,
    estimate_only: Annotated[
        bool,
        typer.Option("--estimate-only", help="Say how many tokens would be sent, and stop.", rich_help_panel="Server"),
    ] = False,
    max_tokens: flags.MaxTokens = 4096,
    request: flags.RequestFields = None,
    concurrency: flags.Concurrency = 8,
    timeout: flags.Timeout = 600,
    retries: flags.Retries = 4,
    key_variable: flags.KeyVariable = "OPENAI_API_KEY",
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
            help="How many worker processes this command starts. By default, one for each core that this job may use.",
            rich_help_panel="Several processes",
        ),
    ] = None,
    rank: Annotated[
        int | None,
        typer.Option(
            min=0,
            help="Which of the --world-size copies this is, counted from 0. By default, $RANK or $SLURM_PROCID.",
            rich_help_panel="Several processes",
        ),
    ] = None,
    world_size: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="How many copies of this command, such as one on each machine, share the output folder. By "
            "default, $WORLD_SIZE or $SLURM_NTASKS.",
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
    wants_editor = server or model or editor_share is not None or editor_passed_over or estimate_only
    if wants_editor and not (server and model):
        raise HCCError("An editor is a large model on your server. Give both --server and --model.")
    if risk_from and (risk or decision):
        raise HCCError("--risk-from sets the risk. Leave --risk and --decision out.")

    from hcc_datasets.sources.finding import find_source

    found = find_source(source, config=config, splits=split or (), revision=revision)

    from hcc_datasets.corpus.folder import Folder
    from hcc_datasets.corpus.manifest import Settings
    from hcc_datasets.corpus.own_risk import read_own_risk
    from hcc_datasets.corpus.run import Job
    from hcc_datasets.corpus.shards import Worker
    from hcc_datasets.corpus.unsure import DEFAULT_SHARE
    from hcc_datasets.labelling.editor import Editor
    from hcc_datasets.labelling.server import Sampling, Server

    worker = Worker.of(rank, world_size, num_proc)
    earlier = Folder.open_finished(reuse) if reuse else None
    own_risk = read_own_risk(risk_from) if risk_from else None
    editor = None
    if server and model:
        if worker.world_size > 1:
            raise HCCError(
                "The editor's rows are chosen from the whole corpus. Run one copy of the command, not several."
            )
        client = Server(server, model, key_variable=key_variable, timeout=timeout, retries=retries, fields=request)
        editor = Editor(client, Sampling(max_tokens=max_tokens), concurrency)
    settings = Settings(
        risk=own_risk["own_risk"]["setting"]["risk"] if own_risk else risk,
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
        max_length=max_length,
        drop_too_long=drop_too_long,
        corrections=str(corrections) if corrections else None,
        model=editor.server.name if editor else None,
        editor_share=DEFAULT_SHARE if editor and editor_share is None else editor_share,
        editor_passed_over=editor_passed_over,
        limit=limit,
        shard_size=shard_size or (earlier.manifest.options if earlier else Settings()).shard_size,
    )
    Job(
        source=found,
        output=output,
        settings=settings,
        cutter=cutter,
        hardware={"device": device, "token_budget": token_budget},
        streaming=streaming,
        earlier=earlier,
        push_to_hub=push_to_hub,
        visibility=visibility,
        worker=worker,
        say=typer.echo,
        editor=editor,
        estimate_only=estimate_only,
        own_risk=own_risk,
    ).run()
