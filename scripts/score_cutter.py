"""Score cutters on their calibration labels, and print the tables of docs/quality.md.

    python scripts/score_cutter.py DEV.jsonl ... --cutter FOLDER ...

Each problem is cut at thresholds chosen on the other problems. The scores of several cutters, such as three seeds,
are averaged. Premature is the share of traces cut too early, recovered is the share of the removable text that is
removed, and on target is the share of traces cut close to the label.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from measures.kinds import kind_of

from hcc_datasets import plots
from hcc_datasets.columns.loading import load_cutter
from hcc_datasets.intervals import share
from hcc_datasets.labelling.labels import LabelledTrace, read_labels
from hcc_datasets.labelling.scores import Ruler, score
from hcc_datasets.model.decision import DEFAULT_RISK, concluded_by
from hcc_datasets.model.devices import pick_device
from hcc_datasets.storage import write_bytes
from hcc_datasets.training.augment import without_box
from hcc_datasets.training.cache import StateCache, default_folder
from hcc_datasets.training.calibration import Judged, cross_fit, first_mention
from hcc_datasets.training.run import judge

RISKS = (0.005, 0.01, 0.02, 0.03, 0.05, 0.1)
PLOTTED = ("short", "long", "science and puzzles", "Chinese")
FEWEST_FOR_A_GENERATOR = 20
# Maps a risk to the index of the last kept sentence of every row.
Cuts = dict[float, list[int]]


def tables_of(row: LabelledTrace) -> list[str]:
    """Return the names of the table rows that this trace counts towards."""
    kind = kind_of(row)
    names = [kind]
    if kind == "long":
        names.append(f"long: {'over' if row.trace.length >= 24_000 else 'under'} 24,000 characters")
    if kind in ("short", "long", "science and puzzles"):
        names += [f"stated: {row.fields.get('stated_how')}", f"generator: {row.fields.get('generator')}"]
        if "\\boxed" not in row.trace.response:
            names.append("no box")
    return names


def show(name: str, rulers: Sequence[Ruler], runs: Sequence[Sequence[int]]) -> None:
    scores = [score(rulers, kept) for kept in runs]
    cells = []
    for measure in ("premature", "recovered", "on_target"):
        values = [each[measure] for each in scores]
        cells.append(f"{np.mean(values):.1%} ({min(values):.1%} to {max(values):.1%})")
    interval = share(round(np.mean([each["premature"] for each in scores]) * len(rulers)), len(rulers))
    print(f"| {name} | {len(rulers)} | {' | '.join(cells)} | {interval.low:.1%} to {interval.high:.1%} |")


def show_confidence(judged: Sequence[Judged], kept: Sequence[int]) -> None:
    bands = defaultdict(list)
    for each, last in zip(judged, kept, strict=True):
        if last < len(each.probabilities) - 1:
            confidence = concluded_by(each.endings.probabilities)[last]
            bands[np.digitize(confidence, [0.9, 0.95, 0.99])].append((confidence, last >= each.ruler.first_safe))
    for _, pairs in sorted(bands.items()):
        print("Mean confidence {:.3f}, safe {:.3f}, of {} cuts".format(*np.mean(pairs, 0), len(pairs)))


def plot(path: Path, members: dict[str, list[int]], rulers: Sequence[Ruler], cuts: Cuts) -> None:
    left, right = plots.panels(2, width=9)
    for kind, colour in zip(PLOTTED, plots.COLOURS, strict=False):
        some = members[kind]
        scores = [score([rulers[i] for i in some], [cuts[risk][i] for i in some]) for risk in RISKS]
        left.plot(RISKS, [each["premature"] for each in scores], "o-", color=colour, label=kind)
        right.plot(RISKS, [each["recovered"] for each in scores], "o-", color=colour)
    left.axline((0, 0), slope=1, color=plots.GREY, zorder=0)
    left.set(xlabel="Promised risk", ylabel="Share cut too early")
    right.set(xlabel="Promised risk", ylabel="Share of removable text removed", ylim=(0, 1))
    left.legend(frameon=False)
    write_bytes(path, plots.png(left))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", type=Path, nargs="+", help="The label files that calibrated the cutters.")
    parser.add_argument(
        "--cutter", action="append", help="A cutter to score. Can be repeated. By default, the shipped one."
    )
    parser.add_argument("--plot", type=Path, help="Save a plot of the first cutter's scores at each risk to this file.")
    arguments = parser.parse_args()
    rows = read_labels(arguments.labels)[0]
    rulers, members = list(map(Ruler.of, rows)), defaultdict(list)
    for index, row in enumerate(rows):
        for name in tables_of(row):
            members[name].append(index)
    hidden = {i: replace(rows[i], trace=trace) for i in members["short"] if (trace := without_box(rows[i].trace))}
    runs: list[Cuts] = []
    hidden_runs = []
    for source in arguments.cutter or [None]:
        model = load_cutter(source)
        calibration, cache = model.config.calibration, StateCache(default_folder(), model.config, pick_device())
        judged = judge(model, rows, cache)
        runs.append(cross_fit(judged, calibration, RISKS))
        # The copies without a box were not used for calibration, so they are cut at the stored thresholds.
        hidden_runs.append([each.cut(calibration, DEFAULT_RISK) for each in judge(model, [*hidden.values()], cache)])
        show_confidence(judged, runs[-1][DEFAULT_RISK])

    print("| Traces | Count | Premature | Recovered | On target | Interval of premature |")
    for risk in RISKS:
        for name, some in sorted(members.items()):
            is_rare = name.startswith("generator") and len(some) < FEWEST_FOR_A_GENERATOR
            if name in PLOTTED or (risk == DEFAULT_RISK and not is_rare):
                show(f"{name}, risk {risk}", [rulers[i] for i in some], [[run[risk][i] for i in some] for run in runs])
    show("short, with the box hidden", [rulers[i] for i in hidden], hidden_runs)
    for name in PLOTTED:
        show(
            f"{name}, first mention",
            [rulers[i] for i in members[name]],
            [[first_mention(judged[i]) for i in members[name]]],
        )
    if arguments.plot:
        plot(arguments.plot, members, rulers, runs[0])


if __name__ == "__main__":
    main()
