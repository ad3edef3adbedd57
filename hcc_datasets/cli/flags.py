"""Arguments that several commands share."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer


def _in(panel: str, text: str, *, shown: bool = False, **limits: Any) -> typer.models.OptionInfo:
    """Return an option that --help lists under `panel`, with its default value if `shown`."""
    return typer.Option(help=text, rich_help_panel=panel, show_default=shown, **limits)


Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE", help="The data to read: a Hub dataset, a folder, or JSONL, JSON, Parquet or CSV files."
    ),
]
Config = Annotated[str | None, _in("Source", "The config (subset) of the dataset to read.")]
Splits = Annotated[list[str] | None, _in("Source", "Read only this split. Can be repeated.")]
Revision = Annotated[str | None, _in("Source", "The branch, tag or commit of a Hub dataset to read.")]
Streaming = Annotated[
    bool, typer.Option("--streaming", help="Stream a Hub dataset instead of downloading it.", rich_help_panel="Source")
]
QuestionColumn = Annotated[str | None, _in("Source", "The column that holds the question. Detected by default.")]
ResponseColumns = Annotated[
    list[str] | None, _in("Source", "The column that holds the model's response. Detected by default. Can be repeated.")
]
ReasoningColumn = Annotated[
    str | None,
    _in(
        "Source",
        "The column that holds the reasoning, if it is stored apart from the final reply. The reply is then read "
        "from the response column.",
    ),
]
GoldColumn = Annotated[
    str | None, _in("Source", "The column that holds the gold (known correct) answers. Detected by default.")
]
Cutter = Annotated[
    str | None,
    _in(
        "Cutter",
        "The model that chooses where to cut: a Hub name or a folder from `hcc train`. By default, the one in this "
        "package, which is also named 'fast'.",
    ),
]
KeepCheck = Annotated[
    bool,
    typer.Option(
        "--keep-check",
        help="Also keep the first check of the answer that follows the conclusion, for students that should learn to "
        "verify.",
        rich_help_panel="Cutter",
    ),
]
Risk = Annotated[
    float | None,
    _in(
        "Cutter",
        "The share of traces that may be cut too early, before their answer is derived. A lower risk removes less "
        "text. By default, 0.03.",
    ),
]
Device = Annotated[
    str | None,
    _in(
        "Cutter",
        "The device for models that run locally, such as cuda:0 or cpu. By default, the CPU for the shipped cutter, "
        "and the first available of CUDA, MPS and the CPU for a language model.",
    ),
]
Dtype = Annotated[
    str | None,
    _in(
        "Cutter",
        "The precision of a language model that runs locally: float32, bfloat16 or float16. By default, bfloat16 "
        "where the device supports it, else float32.",
    ),
]
TokenBudget = Annotated[
    int | None,
    _in(
        "Cutter",
        "The most tokens in one batch of a language model that runs locally. Lower it to save memory. The default "
        "cutter runs no language model.",
    ),
]
Programming = Annotated[
    bool,
    typer.Option(
        "--programming",
        help="Also cut programming tasks. They are left whole by default, because the risk has not been measured for "
        "them.",
        rich_help_panel="Cutter",
    ),
]
Private = Annotated[
    bool, typer.Option("--private", help="Create the Hub repository as private.", rich_help_panel="Hub")
]
Output = Annotated[
    Path, typer.Option(help="The folder to write to: a new one, or that of an interrupted run to resume.")
]
RECIPE_HELP = (
    "The settings to use: a YAML file, or those of a paper. harmful-continuation is He et al., on reasoning that "
    "continues after the answer. answer-conditioned is Lee et al., on traces written with the answer shown."
)
Changes = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a setting of the recipe, such as sft.max_length=8192. Can be repeated.",
    ),
]
Limit = Annotated[int | None, _in("Source", "Read only this many rows from the start of each split.", min=1)]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="The random seed.")]

_URL = _in("Server", "The address of an OpenAI-compatible server, such as http://localhost:8000/v1.")
_MODEL = _in("Server", "The name of the model on that server.")
ServerUrl = Annotated[str, _URL]
OptionalServerUrl = Annotated[str | None, _URL]
ServerModel = Annotated[str, _MODEL]
OptionalServerModel = Annotated[str | None, _MODEL]
KeyVariable = Annotated[str, _in("Server", "The environment variable that holds the server's API key.", shown=True)]
Concurrency = Annotated[int, _in("Server", "How many requests to send at the same time.", shown=True, min=1)]
Timeout = Annotated[
    float, _in("Server", "How many seconds the server may stay silent during a request.", shown=True, min=0.01)
]
Retries = Annotated[
    int,
    _in(
        "Server",
        "How many times to retry a request after a timeout, a broken reply or an HTTP 429 or 5xx error.",
        shown=True,
        min=0,
    ),
]
System = Annotated[
    str | None, _in("Sampling", "A system prompt. Some models only write reasoning when one tells them to.")
]
Samples = Annotated[int, _in("Sampling", "How many responses to sample for each problem.", shown=True, min=1)]
Temperature = Annotated[float, _in("Sampling", "The sampling temperature. 0 means greedy decoding.", shown=True, min=0)]
TopP = Annotated[
    float,
    _in(
        "Sampling",
        "Sample from the likeliest tokens whose probabilities add up to this. 1 means no limit.",
        shown=True,
        min=0.001,
        max=1,
    ),
]
TopK = Annotated[
    int, _in("Sampling", "Sample from this many of the likeliest tokens. 0 means no limit.", shown=True, min=0)
]
MaxTokens = Annotated[int, _in("Sampling", "The most tokens to generate for one response.", shown=True, min=1)]


Tokenizer = Annotated[
    str | None,
    _in(
        "Student",
        "The tokenizer of the model that you will train. It counts the tokens saved, and recounts columns such as "
        "num_tokens.",
    ),
]
MaxLength = Annotated[
    int | None,
    _in(
        "Student",
        "Cut only the rows that take more tokens than this under the tokenizer's chat template, and only as far as "
        "they need.",
        min=1,
    ),
]
RequestFields = Annotated[
    list[str] | None,
    _in(
        "Server",
        "Add a field to every request, such as reasoning_effort=low. The value may be JSON, and null leaves a field "
        "out. Can be repeated.",
        metavar="FIELD=VALUE",
    ),
]


def tokens_used(summary: Mapping[str, Any]) -> str:
    return f"Tokens: {summary['prompt_tokens']:,} of prompts and {summary['completion_tokens']:,} generated."


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        typer.echo(f"Warning: {note}")
