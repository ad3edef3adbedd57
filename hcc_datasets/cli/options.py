"""Arguments that several commands share."""

from importlib.util import find_spec
from typing import Annotated

import typer

from hcc_datasets.errors import HCCError


def _in(panel: str, text: str) -> typer.models.OptionInfo:
    return typer.Option(help=text, rich_help_panel=panel, show_default=False)


Sources = Annotated[
    list[str],
    typer.Argument(metavar="SOURCE", help="A Hub dataset, a folder, or JSONL, JSON, Parquet or CSV files."),
]
Config = Annotated[str | None, _in("Source", "The dataset's config.")]
Splits = Annotated[list[str] | None, _in("Source", "Only this split. Can be repeated.")]
Revision = Annotated[str | None, _in("Source", "A branch, tag or commit of a Hub dataset.")]
Streaming = Annotated[
    bool, typer.Option("--streaming", help="Do not download a Hub dataset.", rich_help_panel="Source")
]
QuestionColumn = Annotated[str | None, _in("Source", "By default, detected.")]
ResponseColumns = Annotated[list[str] | None, _in("Source", "By default, detected. Can be repeated.")]
ReasoningColumn = Annotated[str | None, _in("Source", "Bare reasoning, whose reply is the response column.")]
Cutter = Annotated[str | None, _in("Cutter", "A Hub name or a folder. By default, the shipped one.")]
Risk = Annotated[float | None, _in("Cutter", "The share of traces that may be cut too early. By default 0.05.")]
Device = Annotated[str | None, _in("Cutter", "By default CUDA, else MPS, else the CPU.")]
Dtype = Annotated[str | None, _in("Cutter", "float32, bfloat16 or float16. By default, the device's best.")]
TokenBudget = Annotated[int | None, _in("Cutter", "The most tokens in one batch of the backbone.")]
Private = Annotated[bool, typer.Option("--private", help="Create the repository as a private one.")]


def require(extra: str, *modules: str) -> None:
    """Name a missing extra before any work starts."""
    if missing := [module for module in modules if not find_spec(module)]:
        raise HCCError(
            f"This needs {' and '.join(missing)}. Install hcc-datasets with its `{extra}` extra: "
            f'pip install "hcc-datasets[{extra}]".'
        )
