"""`hcc publish`: upload a cutter to the Hub."""

from typing import Annotated

import typer

from hcc_datasets.cli import flags


def publish(
    repo: Annotated[str, typer.Argument(help="The Hub repository to create or update, such as me/hcc-cutter.")],
    cutter: flags.Cutter = None,
    private: flags.Private = False,
) -> None:
    """Upload a cutter and its model card to the Hugging Face Hub.

    It can then be loaded by name with --cutter, HCCCutter or AutoModel.
    """
    from hcc_datasets.columns.cutter import HCCCutter

    typer.echo(f"Published: {HCCCutter(cutter).push_to_hub(repo, private=private or None)}")
