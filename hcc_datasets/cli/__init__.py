"""The `hcc` command. Each subcommand imports torch only when it runs, so that --help is fast."""

import sys
from collections.abc import Callable
from io import TextIOWrapper
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from hcc_datasets import __version__
from hcc_datasets.cli.audit import audit
from hcc_datasets.cli.clean import clean
from hcc_datasets.cli.compare import compare, experiment
from hcc_datasets.cli.evaluate import evaluate
from hcc_datasets.cli.label import label
from hcc_datasets.cli.pairs import pairs
from hcc_datasets.cli.publish import publish
from hcc_datasets.cli.students import arms, grpo, sft
from hcc_datasets.cli.teachers import generate, screen
from hcc_datasets.cli.train import train
from hcc_datasets.errors import HCCError

COMMANDS: dict[str, dict[str, Callable[..., None]]] = {
    "Clean a corpus": {"audit": audit, "clean": clean, "pairs": pairs},
    "Adapt the cutter to your traces": {"label": label, "train": train, "publish": publish},
    "Teachers: the models that write traces": {"generate": generate, "screen": screen},
    "Experiments: does cutting help a student model?": {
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
    """Hide the type of each on/off flag, because typer shows `--streaming <bool>` as if it took a value."""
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
    """Delete the part of a reasoning trace that comes after its answer is settled.

    The cutter, a small model that ships with this package, finds that point. Start with `hcc audit`.
    """


def main(arguments: list[str] | None = None) -> None:
    """Run the command, and print an error that the user can fix as a message without a traceback."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments)
    except (HCCError, OSError, MemoryError) as error:
        sys.exit(f"Error: {error}")
