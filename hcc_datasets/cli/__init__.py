"""The `hcc` command: arguments in, one call, a summary out. Commands import torch only once they run."""

import sys
from io import TextIOWrapper

import typer

from hcc_datasets import HCCError, __version__
from hcc_datasets.cli.audit import audit
from hcc_datasets.cli.clean import clean
from hcc_datasets.cli.compare import compare, experiment
from hcc_datasets.cli.evaluate import evaluate
from hcc_datasets.cli.generate import generate, screen
from hcc_datasets.cli.label import label
from hcc_datasets.cli.publish import publish
from hcc_datasets.cli.train import train
from hcc_datasets.cli.tune import arms, grpo, sft

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (audit, clean, publish, label, train, generate, screen, arms, sft, grpo, evaluate, compare, experiment):
    app.command("eval" if command is evaluate else None)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version."),
) -> None:
    """Cut reasoning traces where their answer is settled."""


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments)
    except (HCCError, OSError, MemoryError) as error:
        sys.exit(f"Error: {error}")
