"""`hcc train`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from hcc_datasets.errors import HCCError, require
from hcc_datasets.outputs import check_output


def train(
    labels: Annotated[list[Path], typer.Argument(help="JSON Lines files with question, response and cut_end.")],
    output: Annotated[Path, typer.Option(help="A new or empty folder for the cutter.")],
    calibration: Annotated[
        list[Path] | None, typer.Option(help="Labels that calibrate the risk. By default, a fifth of the problems.")
    ] = None,
    test: Annotated[list[Path] | None, typer.Option(help="Labels that only measure the result.")] = None,
    train_on: Annotated[list[str] | None, typer.Option(metavar="FIELD=VALUE", help="Train on just these rows.")] = None,
    test_on: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=VALUE", help="Hold these rows out, to test on.")
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", help="A cutter to fine-tune: shipped, a Hub name or a folder.")
    ] = None,
    recalibrate: Annotated[
        bool, typer.Option("--recalibrate", help="Keep its weights, and only calibrate its risk.")
    ] = False,
    recipe: Annotated[str, typer.Option(help="default, backbone or paper.")] = "default",
    backbone: Annotated[str | None, typer.Option(help="Any causal language model: a Hub name or a folder.")] = None,
    layers: Annotated[int | None, typer.Option(min=1, help="How many of the backbone's layers to run.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="By default, the recipe's.")] = None,
    cache: Annotated[
        Path | None, typer.Option(help="Where sentence states are kept. By default, in the Hugging Face cache.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="By default CUDA, else MPS, else the CPU.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
) -> None:
    """Train a cutter on labelled traces and calibrate its risk. A stopped run goes on from its cached states."""
    if not recalibrate:
        require("train", "accelerate")
    if (start or recalibrate) and (backbone or layers):
        raise HCCError("An existing cutter is tied to its backbone. Leave --backbone and --layers out, or train anew.")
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
    _print_scores(found["scores"], "Each problem is cut at the threshold that the others chose.")
    if split.test:
        _print_scores(found["test"]["scores"], f"On {len(split.test)} test traces.")
    typer.echo(f"Saved. Use it with HCCCutter({str(output)!r}).")


def _print_scores(scores: dict[str, Any], caption: str) -> None:
    table = Table("decision", *scores["most likely"], caption=caption)
    for decision, shares in scores.items():
        table.add_row(decision, *(f"{share:.3f}" for share in shares.values()))
    Console().print(table)
