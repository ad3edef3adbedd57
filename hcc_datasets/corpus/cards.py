"""Write the dataset card of a cleaned corpus, and its plot of reasoning lengths."""

import re

from huggingface_hub import DatasetCard, DatasetCardData
from jinja2 import Environment, StrictUndefined

from hcc_datasets import plots
from hcc_datasets.columns.measured_risk import describe_groups
from hcc_datasets.corpus.manifest import Manifest
from hcc_datasets.corpus.tally import LENGTH_EDGES, Tally
from hcc_datasets.resources import read_resource
from hcc_datasets.torchless import card
from hcc_datasets.traces.status import MEANINGS

TAGS = ["hcc-datasets", "chain-of-thought"]


def section(manifest: Manifest, splits: list[str], tally: Tally, *, title: str, plot: str, records: str) -> str:
    # Jinja cannot escape Markdown, so the template passes every name through `code`.
    environment = Environment(undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"code": card.code, "number": "{:,}".format, "share": "{:.1%}".format}
    return environment.from_string(read_resource("dataset_cards/corpus.md")).render(
        title=title,
        source={**manifest.source, "licence": {"license": None, **manifest.source["licence"]}},
        cutter=manifest.cutter,
        options=manifest.options,
        version=manifest.package_version,
        notes=manifest.notes,
        tally=tally,
        groups=describe_groups(manifest.measured_risks, tally.risk_groups),
        meanings=MEANINGS,
        example=_as_diff(manifest.example)
        if manifest.example and manifest.example["row"].split()[0] in splits
        else None,
        own_risk=manifest.own_risk,
        plot=plot,
        records=records,
        command=manifest.command(splits),
    )


def config_entry(name: str, files: dict[str, str] | dict[str, list[str]]) -> dict[str, object]:
    return {"config_name": name, "data_files": [{"split": split, "path": path} for split, path in files.items()]}


def card_text(text: str, **fields: object) -> str:
    return str(DatasetCard(f"---\n{DatasetCardData(**fields).to_yaml()}\n---\n\n{text.strip()}\n"))  # type: ignore[arg-type]


def length_plot(tally: Tally) -> bytes:
    [axes] = plots.panels()
    axes.stairs(tally.lengths_before, LENGTH_EDGES, fill=True, color=plots.GREY, label="before")
    axes.stairs(tally.lengths_after, LENGTH_EDGES, linewidth=2, color=plots.BLUE, label="after")
    used = [
        index for index, counts in enumerate(zip(tally.lengths_before, tally.lengths_after, strict=True)) if any(counts)
    ]
    first, last = (used[0], used[-1] + 1) if used else (0, -1)
    axes.set(xlim=(LENGTH_EDGES[first] / 2, LENGTH_EDGES[last] * 2))
    axes.set(xlabel="Reasoning tokens in a row", ylabel="Rows")
    axes.legend(frameon=False, loc="upper right")
    # Typeset tick labels and an automatic layout would take a tenth of a small run's time.
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.figure.set_layout_engine(None)
    axes.figure.subplots_adjust(left=0.13, right=0.96, bottom=0.17, top=0.96)
    return plots.png(axes)


def _as_diff(example: dict[str, str]) -> str:
    """Return a fenced diff. Every line inside starts with a mark, and the fence is longer than any in the text."""
    parts = [(" ", f"Question: {example['question']}"), (" ", example["kept"]), ("-", example["removed"])]
    parts += [(" ", f"Reply: {example['reply']}")] * bool(example["reply"])
    lines = [f"{mark} {line}" for mark, text in parts for line in text.splitlines() if line.strip()]
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", "\n".join(lines))))
    return "\n".join([f"{fence}diff", *lines, fence])
