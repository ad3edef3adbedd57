"""`hcc audit`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from hcc_datasets.cli import flags
from hcc_datasets.errors import HCCError
from hcc_datasets.outputs import check_output
from hcc_datasets.plots import COLOURS


def audit(
    source: flags.Sources,
    output: Annotated[Path, typer.Option(help="A folder for report.html and summary.json.")],
    sample: Annotated[int, typer.Option(min=1, help="How many rows to draw.")] = 200,
    diagnose: Annotated[int, typer.Option(min=0, help="How many of them the slower evaluator reads.")] = 50,
    seed: flags.Seed = 0,
    by: Annotated[
        list[str] | None, typer.Option(help="A column to break the figures down by. Can be repeated.")
    ] = None,
    overlay: Annotated[
        list[str] | None, typer.Option(help="Another source to draw beside it. Can be repeated.")
    ] = None,
    evaluator: Annotated[str | None, typer.Option(help="Any causal language model, for the diagnostics.")] = None,
    boundary_column: Annotated[str | None, typer.Option(help="Offsets that part the diagnostics, not the cut.")] = None,
    config: flags.Config = None,
    split: flags.Splits = None,
    revision: flags.Revision = None,
    streaming: flags.Streaming = False,
    limit: flags.Limit = None,
    question_column: flags.QuestionColumn = None,
    response_column: flags.ResponseColumns = None,
    reasoning_column: flags.ReasoningColumn = None,
    gold_column: flags.GoldColumn = None,
    cutter: flags.Cutter = None,
    risk: flags.Risk = None,
    keep_check: flags.KeepCheck = False,
    programming: flags.Programming = False,
    device: flags.Device = None,
    dtype: flags.Dtype = None,
    token_budget: flags.TokenBudget = None,
) -> None:
    """Show what cleaning would delete from a corpus, on a random sample, in one page that needs no network."""
    from hcc_datasets.sources.finding import find_source
    from hcc_datasets.sources.reading import Corpus

    if len(overlay or ()) >= len(COLOURS):
        raise HCCError(f"A figure holds at most {len(COLOURS) - 1} overlays. Give fewer.")
    sources = [find_source(source, config=config, splits=split or (), revision=revision)]
    sources += [find_source([name]) for name in overlay or ()]
    check_output(
        output, marker="report.html", writes=["summary.json"], sources=[path for each in sources for path in each.paths]
    )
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
