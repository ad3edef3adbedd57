"""`hcc train`: train, fine-tune or recalibrate a cutter."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from hcc_datasets.errors import HCCError, require
from hcc_datasets.outputs import check_output

_SCORES_EXPLAINED = """\
premature: the share of traces cut too early.
severe: the share of traces cut far too early.
recovered: the share of the removable text that is removed.
on_target: the share of traces cut close to the label, and not too early."""


def train(
    labels: Annotated[
        list[Path],
        typer.Argument(
            help="The output of `hcc label`, or JSON Lines files with the fields question, response and cut_end (the "
            "character offset at which the kept reasoning should end)."
        ),
    ],
    output: Annotated[Path, typer.Option(help="A new or empty folder to save the cutter in.")],
    calibration: Annotated[
        list[Path] | None,
        typer.Option(
            help="A label file that is not trained on, and sets the thresholds behind --risk. Can be repeated. By "
            "default, a fifth of the problems are held out for this.",
            rich_help_panel="Calibration and test data",
        ),
    ] = None,
    test: Annotated[
        list[Path] | None,
        typer.Option(
            help="A label file that is only used to score the finished cutter. Can be repeated.",
            rich_help_panel="Calibration and test data",
        ),
    ] = None,
    train_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=VALUE",
            help="Train only on the rows with this value, such as generator=qwen. Can be repeated.",
            rich_help_panel="Calibration and test data",
        ),
    ] = None,
    test_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=VALUE",
            help="Hold out the rows with this value, and test on them. Can be repeated.",
            rich_help_panel="Calibration and test data",
        ),
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            help="Fine-tune an existing cutter: 'shipped' (the one in this package), a Hub name or a folder.",
            rich_help_panel="Model",
        ),
    ] = None,
    recalibrate: Annotated[
        bool,
        typer.Option(
            "--recalibrate",
            help="Do not train. Keep the weights of the --from cutter (by default, the shipped one), and only set "
            "its risk thresholds on these labels.",
            rich_help_panel="Model",
        ),
    ] = False,
    recipe: Annotated[
        str,
        typer.Option(
            help="The kind of cutter. 'default' reads only text features, and is the fastest. 'backbone' also reads "
            "the hidden states of a small language model. 'paper' follows He et al., and reads only hidden "
            "states.",
            rich_help_panel="Model",
        ),
    ] = "default",
    backbone: Annotated[
        str | None,
        typer.Option(
            help="The causal language model whose hidden states the cutter reads: a Hub name or a folder. It "
            "switches the default recipe to 'backbone'.",
            rich_help_panel="Model",
        ),
    ] = None,
    layers: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="How many of the backbone language model's layers to run. It switches the default recipe to "
            "'backbone'.",
            rich_help_panel="Model",
        ),
    ] = None,
    epochs: Annotated[
        int | None,
        typer.Option(min=1, help="How many passes to make over the training data. By default, the recipe's number."),
    ] = None,
    cache: Annotated[
        Path | None,
        typer.Option(
            help="The folder that caches the backbone's hidden states between runs. By default, inside the Hugging "
            "Face cache."
        ),
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(
            help="The device to train on, such as cuda:0 or cpu. By default, the first available of CUDA, MPS and "
            "the CPU."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The random seed.")] = 0,
) -> None:
    """Train a cutter on labelled traces, and calibrate its risk setting.

    If the cutter reads a language model (a backbone), the hidden states are
    cached, so an interrupted run does not compute them again.
    """
    if not recalibrate:
        require("train", "accelerate")
    if (start or recalibrate) and (backbone or layers):
        raise HCCError(
            "An existing cutter cannot change its backbone (the language model that it reads). Leave out --backbone "
            "and --layers, or leave out --from and --recalibrate to train a new cutter."
        )
    check_output(output)

    import torch

    from hcc_datasets.columns.loading import load_cutter
    from hcc_datasets.model.devices import check_device, pick_device
    from hcc_datasets.training.cache import default_folder
    from hcc_datasets.training.recipes import RECIPES
    from hcc_datasets.training.run import make_config, train_cutter
    from hcc_datasets.training.splits import read_split

    if recipe not in RECIPES:
        raise HCCError(f"There is no recipe {recipe!r}. Choose default, backbone or paper.")
    if device and (problem := check_device(device)):
        raise HCCError(problem)
    if recipe == "default" and (backbone or layers):
        recipe = "backbone"
    settings = replace(RECIPES[recipe], epochs=epochs or RECIPES[recipe].epochs)
    split = read_split(
        labels,
        calibration or (),
        test=test or (),
        train_on=train_on or (),
        test_on=test_on or (),
        trains=not recalibrate,
    )
    typer.echo(f"Training on {len(split.training)} traces, calibrating on {len(split.calibration)}.")
    for reason, count in split.skipped.items():
        typer.echo(f"Not used: {count} ({reason}).")

    overrides = {"backbone": backbone, "backbone_layers": layers}
    chosen = {name: value for name, value in overrides.items() if value}
    model = train_cutter(
        split,
        load_cutter(None if start == "shipped" else start) if start or recalibrate else make_config(settings, **chosen),
        settings,
        cache_folder=cache or default_folder(),
        device=torch.device(device) if device else pick_device(),
        seed=seed,
    )
    model.save_pretrained(output)
    found = model.config.calibration or {}
    _print_scores(
        found["scores"], "On the calibration traces. Each problem is cut at a threshold chosen on the other problems."
    )
    if split.test:
        _print_scores(found["test"]["scores"], f"On {len(split.test)} test traces.")
    typer.echo(_SCORES_EXPLAINED)
    typer.echo(f"Saved. Use it with HCCCutter({str(output)!r}).")


def _print_scores(scores: dict[str, Any], caption: str) -> None:
    table = Table("decision", *scores["most likely"], caption=caption)
    for decision, shares in scores.items():
        table.add_row(decision, *(f"{share:.3f}" for share in shares.values()))
    Console().print(table)
