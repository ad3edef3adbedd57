"""`hcc publish`."""

from typing import Annotated

import typer

from hcc_datasets.cli import flags


def publish(
    repo: Annotated[str, typer.Argument(help="The repository to create or update, such as me/hcc-cutter.")],
    cutter: flags.Cutter = None,
    private: flags.Private = False,
) -> None:
    """Put a cutter on the Hub with its card, for HCCCutter and AutoModel to load by name."""
    from hcc_datasets.columns.cutter import HCCCutter

    typer.echo(f"Published: {HCCCutter(cutter).push_to_hub(repo, private=private or None)}")
