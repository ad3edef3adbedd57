"""`hcc compare` and `hcc experiment`."""

import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import typer

from hcc_datasets.cli import flags
from hcc_datasets.errors import HCCError, require


def compare(
    runs: Annotated[
        list[str], typer.Argument(metavar="[ARM=]DIR", help="Outputs of `hcc eval`. Repeat an arm for seeds.")
    ],
    output: Annotated[Path, typer.Option(help="A folder for the table, the plot and comparison.json.")],
    baseline: Annotated[str | None, typer.Option(help="By default vanilla, blind or the first arm.")] = None,
    did: Annotated[str | None, typer.Option(metavar="A,B,C,D", help="Arms for (A - B) - (C - D).")] = None,
) -> None:
    """Set arms side by side, with paired intervals and tests."""
    from hcc_datasets.experiments.evaluation import comparison, tables

    folders = defaultdict(list)
    for run in runs:
        arm, equals, path = run.partition("=")
        is_named = equals and not Path(run).is_dir()
        if not is_named:
            arm, path = Path(run).resolve().name, run
            if arm in folders:
                raise HCCError(f"Two folders are called {arm}, and could be arms or seeds. Name each, as ARM=FOLDER.")
        folders[arm].append(Path(path))
    found = comparison.compare(folders, baseline=baseline, did=did.split(",") if did else ())
    typer.echo(tables.write_comparison(found, output))
    typer.echo(f"Wrote {tables.TABLE}, {tables.PLOT} and comparison.json in {output}.")


def experiment(
    context: typer.Context,
    recipe: Annotated[str, typer.Argument(help="harmful-continuation, answer-conditioned, or a YAML file.")],
    output: flags.Output,
    changes: flags.Changes = None,
    accelerate: Annotated[bool, typer.Option("--accelerate", help="Train under `accelerate launch`.")] = False,
) -> None:
    """Run a whole recipe: the arms, fine-tuning, evaluation and the table. It resumes."""
    require("experiments", "trl", "math_verify")
    from hcc_datasets.experiments.pipeline import check_options, commands
    from hcc_datasets.experiments.recipe import read_recipe
    from hcc_datasets.experiments.students.trl_setup import check_recipe, free_memory

    root: Any = context.find_root().command
    settings = read_recipe(recipe, changes or ())
    check_options(
        settings,
        {
            name: {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
            for name, command in root.commands.items()
        },
    )
    check_recipe(settings)
    for words in commands(settings, output):
        typer.echo(f"\n$ {shlex.join(['hcc', *words])}")
        if accelerate and words[0] in ("sft", "grpo"):
            if subprocess.run(
                [sys.executable, "-m", "accelerate.commands.launch", "-m", "hcc_datasets", *words]
            ).returncode:
                raise HCCError("That step failed. Mend its cause, and run the same command to go on.")
        elif stopped := root.main(words, standalone_mode=False):
            raise typer.Exit(stopped)
        free_memory()
