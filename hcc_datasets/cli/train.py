"""`hcc train`: train, fine-tune or recalibrate a cutter."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from hcc_datasets.cli import flags
from hcc_datasets.cli.gpus import keep_to_one_gpu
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
            help="Label files, or the output folder of a command that used an editor. A label is a JSON line with a "
            "trace and cut_end (the character offset at which the kept reasoning should end)."
        ),
    ],
    output: Annotated[Path, typer.Option(help="A new or empty folder to save the cutter in.")],
    calibration: Annotated[
        list[Path] | None,
        typer.Option(
            help="A label file that is not trained on, and sets the thresholds behind --risk. Can be repeated. By "
            "default, a fifth of the problems are held out for this, or --from keeps its thresholds.",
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
            help="Adapt an existing cutter to a few dozen labels or more: 'shipped' (the one in this package), a Hub "
            "name or a folder.",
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
    device = keep_to_one_gpu(device)

    import torch

    from hcc_datasets.columns.loading import load_cutter
    from hcc_datasets.model.decision import RULE
    from hcc_datasets.model.devices import check_device, pick_device
    from hcc_datasets.training.adapt import Adapter, describe_change, usable_with, warnings_about
    from hcc_datasets.training.cache import StateCache, default_folder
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
    earlier = load_cutter(None if start == "shipped" else start) if start or recalibrate else None
    keeps_thresholds = earlier and (earlier.config.calibration or {}).get("rule") == RULE
    adapted = earlier if keeps_thresholds and not recalibrate else None
    split = read_split(
        labels,
        calibration or (),
        test=test or (),
        train_on=train_on or (),
        test_on=test_on or (),
        trains=not recalibrate,
        calibrates=bool(calibration) or not adapted,
    )
    if earlier and keeps_thresholds:
        split = usable_with(earlier, split)
    calibrating = f", calibrating on {len(split.calibration)}" * bool(split.calibration)
    typer.echo(f"Training on {len(split.training)} traces{calibrating}.")
    for reason, count in split.skipped.items():
        typer.echo(f"Not used: {count} ({reason}).")

    folder, place = cache or default_folder(), torch.device(device) if device else pick_device()
    if adapted:
        adapter = Adapter(adapted, settings, StateCache(folder, adapted.config, place), seed)
        if calibration:
            model, change = adapter.adapt_and_calibrate(split)
        else:
            model = adapter.adapt(split.training, split.test)
            change = (model.config.calibration or {})["adapted"]
    else:
        overrides = {"backbone": backbone, "backbone_layers": layers}
        first = earlier or make_config(settings, **{name: value for name, value in overrides.items() if value})
        model = train_cutter(split, first, settings, cache_folder=folder, device=place, seed=seed)
    model.save_pretrained(output)
    if split.calibration:
        _report_training(model.config.calibration or {})
    if adapted:
        _print_scores(change["scores"], f"At a risk of {change['risk']}, on traces that were not trained on.")
    typer.echo(_SCORES_EXPLAINED)
    if adapted:
        if change.get("groups"):
            typer.echo(describe_change(change["groups"]))
        flags.warn(warnings_about(change))
    typer.echo(f"Saved. Use it with HCCCutter({str(output)!r}).")


def _report_training(found: dict[str, Any]) -> None:
    _print_scores(
        found["scores"], "On the calibration traces. Each problem is cut at a threshold chosen on the other problems."
    )
    if test := found.get("test"):
        _print_scores(test["scores"], f"On {test['rows']} test traces.")


def _print_scores(scores: dict[str, Any], caption: str) -> None:
    table = Table("decision", *next(iter(scores.values())), caption=caption)
    for decision, shares in scores.items():
        table.add_row(decision, *(f"{share:.3f}" for share in shares.values()))
    Console().print(table)
