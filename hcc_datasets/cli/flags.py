"""Arguments that several commands share."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer


def _in(panel: str, text: str, *, shown: bool = False, **limits: Any) -> typer.models.OptionInfo:
    return typer.Option(help=text, rich_help_panel=panel, show_default=shown, **limits)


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
GoldColumn = Annotated[str | None, _in("Source", "The gold answers. By default, detected.")]
Cutter = Annotated[str | None, _in("Cutter", "A Hub name or a folder. By default the shipped one, also called fast.")]
KeepCheck = Annotated[
    bool, typer.Option("--keep-check", help="Keep the first check after the conclusion.", rich_help_panel="Cutter")
]
Risk = Annotated[float | None, _in("Cutter", "The share of traces that may be cut too early. By default 0.03.")]
Device = Annotated[str | None, _in("Cutter", "By default CUDA, else MPS, else the CPU.")]
Dtype = Annotated[str | None, _in("Cutter", "float32, bfloat16 or float16. By default, the device's best.")]
TokenBudget = Annotated[int | None, _in("Cutter", "The most tokens in one batch of the backbone.")]
Programming = Annotated[bool, typer.Option("--programming", help="Cut programming tasks too.")]
Private = Annotated[bool, typer.Option("--private", help="Create the repository as a private one.")]
Output = Annotated[Path, typer.Option(help="A new folder, or that of the same run to go on with.")]
Changes = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting of the recipe.")
]
Limit = Annotated[int | None, typer.Option(min=1, help="Only the first rows of each split.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1)]

_URL, _MODEL = _in("Server", "An OpenAI-compatible address, as a rule ending in /v1."), _in("Server", "Its model.")
ServerUrl = Annotated[str, _URL]
OptionalServerUrl = Annotated[str | None, _URL]
ServerModel = Annotated[str, _MODEL]
OptionalServerModel = Annotated[str | None, _MODEL]
KeyVariable = Annotated[str, _in("Server", "The environment variable that holds the key.", shown=True)]
Concurrency = Annotated[int, _in("Server", "Requests at once.", shown=True, min=1)]
Timeout = Annotated[float, _in("Server", "Seconds for one request.", shown=True, min=0.01)]
Retries = Annotated[int, _in("Server", "After a timeout, 429 or 5xx.", shown=True, min=0)]
System = Annotated[str | None, _in("Sampling", "A system prompt. Some models need one to think at all.")]
Samples = Annotated[int, _in("Sampling", "For each problem.", shown=True, min=1)]
Temperature = Annotated[float, _in("Sampling", "0 is greedy.", shown=True, min=0)]
TopP = Annotated[float, _in("Sampling", "1 for no limit.", shown=True, min=0.001, max=1)]
TopK = Annotated[int, _in("Sampling", "0 for no limit.", shown=True, min=0)]
MaxTokens = Annotated[int, _in("Sampling", "The most to generate for one sample.", shown=True, min=1)]


def tokens_used(summary: Mapping[str, Any]) -> str:
    return f"Tokens: {summary['prompt_tokens']:,} of prompts and {summary['completion_tokens']:,} generated."


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        typer.echo(f"Warning: {note}")
