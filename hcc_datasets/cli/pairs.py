"""`hcc pairs`: write preference pairs of cut and uncut traces."""

from pathlib import Path
from typing import Annotated

import typer

from hcc_datasets.cli import flags
from hcc_datasets.outputs import check_output


def pairs(
    source: flags.Sources,
    output: Annotated[Path, typer.Option(help="A new or empty folder, which load_dataset opens afterwards.")],
    min_confidence: Annotated[
        float, typer.Option(min=0, max=1, help="Use only cuts with at least this probability of being safe.")
    ] = 0.9,
    min_removed: Annotated[
        float, typer.Option(min=0, max=1, help="Use only cuts that remove at least this share of the reasoning.")
    ] = 0.1,
    too_early: Annotated[
        bool,
        typer.Option(
            "--too-early",
            help="Add pairs whose rejected trace stops before its answer is derived, so that short is not always "
            "right.",
        ),
    ] = False,
    conversational: Annotated[
        bool | None,
        typer.Option(help="Write chats, or plain texts. By default, chats if the source has chats or system prompts."),
    ] = None,
    limit: flags.Limit = None,
    config: flags.Config = None,
    split: flags.Splits = None,
    revision: flags.Revision = None,
    question_column: flags.QuestionColumn = None,
    response_column: flags.ResponseColumns = None,
    reasoning_column: flags.ReasoningColumn = None,
    cutter: flags.Cutter = None,
    risk: flags.Risk = None,
    keep_check: flags.KeepCheck = False,
) -> None:
    """Make preference pairs for DPO from a corpus.

    In each pair, the cut trace is chosen and the original is rejected.
    """
    check_output(output)

    from hcc_datasets.corpus.pairs import Pairer, write_pairs
    from hcc_datasets.sources.reading import read_rows

    pairer = Pairer(
        cutter,
        min_confidence=min_confidence,
        min_removed=min_removed,
        too_early=too_early,
        conversational=conversational,
        risk=risk,
        keep_check=keep_check,
        question_column=question_column,
        response_column=response_column,
        reasoning_column=reasoning_column,
    )
    rows = read_rows(source, usual_split="train", config=config, splits=split or (), revision=revision, limit=limit)
    write_pairs(rows, pairer, output, typer.echo)
