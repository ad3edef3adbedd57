"""`hcc compare` and `hcc experiment`."""

import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import typer

from hcc_datasets.cli import flags
from hcc_datasets.cli.gpus import keep_to_one_gpu
from hcc_datasets.errors import HCCError, require


def compare(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="[ARM=]DIR",
            help="Output folders of `hcc eval`. ARM names the variant that a folder belongs to, and is the folder's "
            "name by default. Folders with the same ARM are averaged as seeds.",
        ),
    ],
    output: Annotated[Path, typer.Option(help="The folder to write the table, the plot and comparison.json to.")],
    baseline: Annotated[
        str | None,
        typer.Option(
            help="The arm that the others are compared with. By default, the one named vanilla, else the one named "
            "blind, else the first."
        ),
    ] = None,
    did: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,C,D", help="Four arms for a difference in differences of accuracy, (A - B) - (C - D)."
        ),
    ] = None,
) -> None:
    """Compare the evaluation results of several training variants (arms).

    Pairs the results problem by problem, and reports confidence intervals and significance tests.
    """
    from hcc_datasets.experiments.evaluation import comparison, tables

    folders = defaultdict(list)
    for run in runs:
        arm, equals, path = run.partition("=")
        is_named = equals and not Path(run).is_dir()
        if not is_named:
            arm, path = Path(run).resolve().name, run
            if arm in folders:
                raise HCCError(
                    f"Two folders are called {arm}, so they could be two variants or two seeds of one. Name each as "
                    "ARM=FOLDER, with the same ARM for seeds."
                )
        folders[arm].append(Path(path))
    found = comparison.compare(folders, baseline=baseline, did=did.split(",") if did else ())
    typer.echo(tables.write_comparison(found, output))
    typer.echo(f"Wrote {tables.TABLE}, {tables.PLOT} and comparison.json in {output}.")


def experiment(
    context: typer.Context,
    recipe: Annotated[str, typer.Argument(help=flags.RECIPE_HELP)],
    output: flags.Output,
    changes: flags.Changes = None,
    accelerate: Annotated[
        bool,
        typer.Option("--accelerate", help="Run the training steps under `accelerate launch`, to use several GPUs."),
    ] = False,
) -> None:
    """Run a whole experiment, from the corpus to a table of results.

    Builds each variant (arm) of the corpus, fine-tunes a student model on it,
    then evaluates and compares the students. Resumes after an interruption.
    """
    require("experiments", "trl", "math_verify")
    if not accelerate:
        # The steps share this process, and one before the training would start CUDA with every GPU.
        keep_to_one_gpu()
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
                raise HCCError("The training step failed. Fix the error above, then run the same command to resume.")
        elif stopped := root.main(words, standalone_mode=False):
            raise typer.Exit(stopped)
        free_memory()
