"""Draw the figures of He et al. (arXiv 2605.29288) for the audited corpus."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hcc_datasets import plots
from hcc_datasets.diagnostics.statistics import BINS, SEGMENTS, Parted
from hcc_datasets.intervals import Estimate

NAMES = {
    "displacement": "Displacement",
    "progress": "Forward progress",
    "efficiency": "Progress efficiency",
    "displacement_per_token": "Displacement per token",
    "progress_per_token": "Progress per token",
    "curvature": "Curvature",
    "nll": "Sentence NLL",
    "entropy": "Sentence entropy",
    "answer_nll": "Answer NLL",
    "answer_entropy": "Answer entropy",
    "answer_nll_reduction": "Answer-NLL reduction",
    "nll_perturbation": "NLL perturbation",
    "logprob_perturbation": "Log-probability perturbation",
    "mismatch": "Entropy-progress mismatch",
}
_SIDES = dict(zip(SEGMENTS, plots.COLOURS, strict=False))
_POSITIONS = (np.arange(BINS) + 0.5) / BINS
_MOST_POINTS = 2000
_WIDTH = 9.5


class Figure(NamedTuple):
    caption: str
    png: bytes


def risk_figure(summaries: Sequence[dict[str, Any]]) -> Figure:
    [axes] = plots.panels(width=5.5, height=2.8)
    for summary, colour in zip(summaries, plots.COLOURS, strict=False):
        points = summary["saved_by_risk"]
        _band(axes, [p["risk"] for p in points], [p["saved"] for p in points], summary["source"], colour, marker="o")
    axes.set(xlabel="Risk", ylabel="Reasoning tokens saved", ylim=(0, None))
    axes.yaxis.set_major_formatter("{x:.0%}")
    if len(summaries) > 1:
        axes.legend(frameon=False)
    return Figure("The share of reasoning tokens saved at each risk setting, with 95% intervals.", plots.png(axes))


def context_figure(found: dict[str, Any]) -> Figure:
    [axes] = plots.panels(width=5.5, height=2.8)
    for name, label, colour in (("before", "As they are", plots.ORANGE), ("after", "After cutting", plots.BLUE)):
        axes.ecdf(found[name], label=label, color=colour)
    if found["max_length"]:
        axes.axvline(found["max_length"], color=plots.GREY, linestyle="--", label="--max-length")
    axes.set_xscale("log", base=2)
    axes.set(xlabel="Context length in tokens", ylabel="Rows that fit")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter("{x:.0%}")
    return _figure([axes], "The share of rows that fit each context length, under the student's chat template.")


def contrast_figures(metrics: dict[str, Any], traces: Sequence[Parted]) -> Iterator[Figure]:
    row = plots.panels(2, width=_WIDTH)
    row[1].sharey(row[0])
    for axes, side in zip(row, SEGMENTS, strict=True):
        for metric, colour in zip(("answer_nll", "answer_entropy"), plots.COLOURS[2:], strict=False):
            _band(axes, _POSITIONS, metrics[metric]["curves"][side], NAMES[metric], colour)
        axes.set(xlabel=f"Position in the {side} part", ylabel="Nats")
    yield _figure(row, "Figure 1. How hard the final answer is to predict after each sentence. Lower is easier.")

    row = plots.panels(4, width=_WIDTH, height=2.6)
    drawn = [("entropy", ""), ("entropy", "_change"), ("nll", ""), ("answer_nll_reduction", "_change")]
    for axes, (metric, kind) in zip(row, drawn, strict=True):
        points = metrics[metric][f"boundary{kind}"]
        value, low, high = np.array(list(points.values())).T
        colours = [plots.ORANGE if name[-2] == "C" else plots.BLUE for name in points]
        axes.bar([name.replace(" to ", "→") for name in points], value, yerr=(value - low, high - value), color=colours)
        axes.set_title(NAMES[metric] + kind.replace("_", ", "), fontsize=9)
        axes.tick_params(labelsize=8)
    yield _figure(
        row,
        "Figure 2. Uncertainty at the first and last retained sentence (K1, KT), and at the first and last removed "
        "one (C1, CT).",
    )

    row = plots.panels(2, width=_WIDTH)
    _ecdf(row[0], metrics, "displacement_per_token")
    for side, colour in _SIDES.items():
        # Each (x, y) pair is one complex number, so that it is split and shuffled as a unit.
        pairs = [trace.values["displacement"] + 1j * trace.values["progress"] for trace in traces]
        kept = [np.split(each, [trace.kept])[SEGMENTS.index(side)] for each, trace in zip(pairs, traces, strict=True)]
        points = np.random.default_rng(0).permutation(np.concatenate(kept))[:_MOST_POINTS]
        row[1].scatter(points.real, points.imag, s=5, alpha=0.35, color=colour, linewidths=0)
    row[1].set(xlabel=NAMES["displacement"], ylabel=NAMES["progress"])
    yield _figure(row, "Figure 3. How far each sentence moves the evaluator's hidden state.")

    for caption, boxed, summed in (
        (
            "Figure 7. How much each sentence shifts the answer's likelihood.",
            "nll_perturbation",
            "logprob_perturbation",
        ),
        (
            "Figure 8. How far the hidden state moves for each token, overall and towards its final value.",
            "displacement_per_token",
            "progress_per_token",
        ),
    ):
        row = plots.panels(2, width=_WIDTH)
        _boxes(row[0], metrics, boxed)
        _ecdf(row[1], metrics, summed)
        yield _figure(row, f"{caption} Boxes span the quartiles, and whiskers 5% to 95%.")


def overlay_figures(summaries: Sequence[dict[str, Any]]) -> Iterator[Figure]:
    for caption, metrics in (
        ("Figure 4. Uncertainty along the whole trace.", ("answer_nll", "entropy")),
        (
            "Figure 5. How far the hidden state moves, and how far uncertainty exceeds progress (the mismatch).",
            ("displacement_per_token", "mismatch"),
        ),
    ):
        row = plots.panels(2, width=_WIDTH)
        for axes, metric in zip(row, metrics, strict=True):
            for summary, colour in zip(summaries, plots.COLOURS, strict=False):
                if found := summary["diagnostics"]["metrics"]:
                    _band(axes, _POSITIONS, found[metric]["curves"]["whole"], summary["source"], colour)
            axes.set(xlabel="Position in the reasoning", ylabel=NAMES[metric])
        yield _figure(row, caption)


def _figure(row: list[Any], caption: str) -> Figure:
    if labelled := next((axes for axes in row if axes.get_legend_handles_labels()[0]), None):
        labelled.legend(frameon=False)
    return Figure(caption, plots.png(row[0]))


def _band(axes: Any, x: Any, estimates: list[Estimate], label: str, colour: str, **style: Any) -> None:
    value, low, high = np.array(estimates).reshape(-1, 3).T
    axes.plot(x, value, color=colour, label=plots.as_label(label[:40]), **style)
    axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)


def _ecdf(axes: Any, metrics: dict[str, Any], metric: str) -> None:
    """Plot the cumulative distribution without its top and bottom 1%, since outliers would squash the rest."""
    for side, colour in _SIDES.items():
        quantiles = metrics[metric]["quantiles"][side]
        axes.plot(quantiles[1:-1], np.linspace(0, 1, len(quantiles))[1:-1], color=colour, label=side)
    axes.set(xlabel=NAMES[metric], ylabel="Share of sentences")


def _boxes(axes: Any, metrics: dict[str, Any], metric: str) -> None:
    for position, (side, colour) in enumerate(_SIDES.items()):
        if quantiles := metrics[metric]["quantiles"][side]:
            box = {
                name: quantiles[at] for name, at in {"whislo": 5, "q1": 25, "med": 50, "q3": 75, "whishi": 95}.items()
            }
            style = {"boxprops": {"facecolor": colour}, "medianprops": {"color": "white"}, "patch_artist": True}
            axes.bxp([{**box, "label": side}], [position], widths=0.5, showfliers=False, **style)
    axes.set(ylabel=NAMES[metric])
