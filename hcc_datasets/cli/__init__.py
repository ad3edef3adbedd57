"""The `hcc` command: arguments in, one call, a summary out. Commands import torch only once they run."""

import sys
from collections.abc import Callable
from io import TextIOWrapper
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from hcc_datasets import HCCError, __version__
from hcc_datasets.cli.audit import audit
from hcc_datasets.cli.clean import clean
from hcc_datasets.cli.compare import compare, experiment
from hcc_datasets.cli.evaluate import evaluate
from hcc_datasets.cli.label import label
from hcc_datasets.cli.publish import publish
from hcc_datasets.cli.students import arms, grpo, sft
from hcc_datasets.cli.teachers import generate, screen
from hcc_datasets.cli.train import train

COMMANDS: dict[str, dict[str, Callable[..., None]]] = {
    "Clean a corpus": {"audit": audit, "clean": clean},
    "Adapt the cutter to your traces": {"label": label, "train": train, "publish": publish},
    "Teachers": {"generate": generate, "screen": screen},
    "Experiments": {
        "arms": arms,
        "sft": sft,
        "grpo": grpo,
        "eval": evaluate,
        "compare": compare,
        "experiment": experiment,
    },
}


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> Any:
        return _with_plain_switches(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> Any:
        return _with_plain_switches(super().get_params(ctx))


def _with_plain_switches(parameters: list[Any]) -> list[Any]:
    """typer's help shows a switch as `--streaming <bool>`, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


app = typer.Typer(cls=_Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, commands in COMMANDS.items():
    for name, command in commands.items():
        app.command(name, cls=_Command, rich_help_panel=panel)(command)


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
