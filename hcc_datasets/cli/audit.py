"""`hcc audit`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from hcc_datasets.cli import options as shared
from hcc_datasets.errors import HCCError
from hcc_datasets.plots import COLOURS


def audit(
    source: shared.Sources,
    output: Annotated[Path, typer.Option(help="A folder for report.html and summary.json.")],
    sample: Annotated[int, typer.Option(min=1, help="How many rows to draw.")] = 200,
    diagnose: Annotated[int, typer.Option(min=0, help="How many of them the slower evaluator reads.")] = 50,
    seed: shared.Seed = 0,
    by: Annotated[
        list[str] | None, typer.Option(help="A column to break the figures down by. Can be repeated.")
    ] = None,
    overlay: Annotated[
        list[str] | None, typer.Option(help="Another source to draw beside it. Can be repeated.")
    ] = None,
    evaluator: Annotated[str | None, typer.Option(help="Any causal language model, for the diagnostics.")] = None,
    boundary_column: Annotated[str | None, typer.Option(help="Offsets that part the diagnostics, not the cut.")] = None,
    config: shared.Config = None,
    split: shared.Splits = None,
    revision: shared.Revision = None,
    streaming: shared.Streaming = False,
    limit: shared.Limit = None,
    question_column: shared.QuestionColumn = None,
    response_column: shared.ResponseColumns = None,
    reasoning_column: shared.ReasoningColumn = None,
    gold_column: shared.GoldColumn = None,
    cutter: shared.Cutter = None,
    risk: shared.Risk = None,
    keep_check: shared.KeepCheck = False,
    programming: shared.Programming = False,
    device: shared.Device = None,
    dtype: shared.Dtype = None,
    token_budget: shared.TokenBudget = None,
) -> None:
    """Show what cleaning would delete from a corpus, on a random sample, in one page that needs no network."""
    from hcc_datasets.corpus.reading import Corpus
    from hcc_datasets.corpus.sources import find_source

    if len(overlay or ()) >= len(COLOURS):
        raise HCCError(f"A figure holds at most {len(COLOURS) - 1} overlays. Give fewer.")
    sources = [find_source(source, config=config, splits=split or (), revision=revision)]
    sources += [find_source([name]) for name in overlay or ()]
    _check_output(output, [path for each in sources for path in each.paths])
    corpora = [Corpus.scan(each if streaming or limit else each.downloaded(), limit) for each in sources]

    from hcc_datasets.columns.diagnoser import Diagnoser
    from hcc_datasets.corpus.cleaner import Cleaner
    from hcc_datasets.corpus.manifest import as_flags
    from hcc_datasets.report.page import REPORT, write_report
    from hcc_datasets.report.survey import Surveyor

    columns: dict[str, Any] = {
        "question_column": question_column,
        "response_column": response_column,
        "reasoning_column": reasoning_column,
        "gold_column": gold_column,
    }

    readers: dict[str, tuple[Cleaner, Diagnoser]] = {}

    def surveyor_of(corpus: Corpus) -> Surveyor:
        """An overlay, such as a student's outputs, need not have the columns that the flags name."""

        def own(name: Any) -> Any:
            names = name if isinstance(name, list) else [name]
            return name if corpus is corpora[0] or set(names) <= set(corpus.schema.names) else None

        named = {flag: own(name) for flag, name in columns.items()}
        # Sources that are read alike share their loaded models.
        if (key := repr(named)) not in readers:
            gold = named.pop("gold_column")
            common: dict[str, Any] = named | {"device": device, "dtype": dtype, "token_budget": token_budget}
            readers[key] = (
                Cleaner(cutter, risk=risk, keep_check=keep_check, programming=programming, gold_column=gold, **common),
                Diagnoser(evaluator, **common),
            )
        return Surveyor(*readers[key], sample, diagnose, seed, list(filter(own, by or ())), own(boundary_column))

    chosen: dict[str, Any] = {
        "config": config,
        "split": split,
        "revision": revision,
        "streaming": streaming,
        "limit": limit,
    }
    chosen |= {**columns, "cutter": cutter, "risk": risk, "keep_check": keep_check, "programming": programming}
    command = shlex.join(["hcc", "clean", *source, "--output", "cleaned", *as_flags(chosen)])
    main = surveyor_of(corpora[0])
    surveys = [main.survey(corpora[0]), *(surveyor_of(corpus).survey(corpus) for corpus in corpora[1:])]
    typer.echo("\n".join(write_report(surveys, main, output, command=command)))
    typer.echo(f"Open {output / REPORT} to see the traces.")


def _check_output(output: Path, sources: list[Path]) -> None:
    if output.is_file() or ((output / "summary.json").exists() and not (output / "report.html").exists()):
        raise HCCError(f"{output} is a file, or holds a summary.json that is no audit's. Give another --output.")
    if any(source.is_dir() and output.resolve().is_relative_to(source.resolve()) for source in sources):
        raise HCCError(f"{output} lies in the source, where summary.json would be read as data. Give another --output.")
    output.mkdir(parents=True, exist_ok=True)
