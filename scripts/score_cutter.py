"""The shipped cutters and their peers on the calibration labels: python scripts/score_cutter.py DEV.jsonl CACHE FOLDER

Each problem is cut at the threshold that the other problems choose. It prints the tables of the model card and draws
risk.png in FOLDER. overthink-guard is scored too, if it is installed.
"""

import sys
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from measures.speed import flops

from hcc_datasets import plots
from hcc_datasets.columns.loading import load_cutter
from hcc_datasets.intervals import Estimate, bootstrap
from hcc_datasets.model import HCCModel
from hcc_datasets.model.backbone import Backbone, load_tokenizer
from hcc_datasets.model.decision import DEFAULT_RISK, concluded_by
from hcc_datasets.model.devices import pick_device
from hcc_datasets.model.windows import tokenize
from hcc_datasets.storage import write_bytes
from hcc_datasets.training.cache import StateCache
from hcc_datasets.training.calibration import after_given, cross_fit, first_mention, premature_below
from hcc_datasets.training.labels import LabelledTrace, read_labels
from hcc_datasets.training.scores import Ruler, score
from hcc_datasets.training.train import predict

RISKS = (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2)
FEWEST_IN_A_GROUP = 15


def sentence_at(row: LabelledTrace, characters: float) -> int:
    ends = [sentence.end - row.trace.sentences[0].start for sentence in row.trace.sentences]
    return min(int(np.searchsorted(ends, characters)), len(ends) - 1)


def overthink_guard(row: LabelledTrace) -> int:
    """Its text-only detector, with its default settings."""
    from overthink_guard.analysis import Judge, JudgeConfig
    from overthink_guard.templates import template_for_model

    judge = Judge(template_for_model(row.fields["generator"]), JudgeConfig())
    judge.feed(row.trace.reasoning)
    judge.finish()
    end = judge.segments[judge.decision.segment_index].end_char if judge.decision else row.trace.length
    return sentence_at(row, len(row.trace.reasoning[:end].rstrip()))


def groups_of(row: LabelledTrace) -> list[str]:
    length = (
        "under 4,000" if row.trace.length < 4000 else "over 12,000" if row.trace.length > 12000 else "4,000 to 12,000"
    )
    return [f"{name}: {row.fields[name]}" for name in ("domain", "generator", "stated_how")] + [f"length: {length}"]


def show(name: str, rulers: list[Ruler], kept: list[int]) -> None:
    print(f"| {name} | {len(kept)} |", *(f"{share:.3f} |" for share in score(rulers, kept).values()))


def main(labels: Path, cache: Path, folder: Path) -> None:
    rows = read_labels([labels])[0]
    rulers, (left, right, cost) = [Ruler.of(row) for row in rows], plots.panels(3, width=10)
    for (name, source), colour in zip({"default": None, "fast": "fast"}.items(), plots.COLOURS, strict=False):
        model = load_cutter(source)
        found = after_given(rows, predict(model, rows, StateCache(cache, model.config, pick_device())))
        limits = np.array(list(map(premature_below, rulers, found)))
        cuts = {risk: cross_fit(rows, found, limits, risk) for risk in RISKS}
        scores = [score(rulers, kept) for kept in cuts.values()]
        left.plot(RISKS, [each["premature"] for each in scores], "o-", color=colour, label=name)
        right.plot(RISKS, [each["recovered"] for each in scores], "o-", color=colour)
        for risk, kept in cuts.items():
            show(f"{name}, risk {risk}", rulers, kept)
        show(f"{name}, most likely", rulers, [int(p.argmax()) for p in found])
        spread = {
            measure: interval(measure, rows, rulers, cuts[DEFAULT_RISK]) for measure in ("premature", "recovered")
        }
        work, (value, low, high) = flops_a_trace(model, rows), spread["recovered"]
        print(name, f"{work:.3g} FLOPs a trace", *(f"{key} {each.format('.3f')}" for key, each in spread.items()))
        cost.errorbar(work, value, [[value - low], [high - value]], fmt="o", color=colour)
        if not source:
            by_group(rows, rulers, cuts[DEFAULT_RISK], found)
    show("first mention", rulers, [first_mention(row) for row in rows])
    for share in (0.5, 0.9):
        show(f"the first {share:.0%}", rulers, [sentence_at(row, share * row.trace.length) for row in rows])
    if find_spec("overthink_guard"):
        show("overthink-guard", rulers, [overthink_guard(row) for row in rows])
    left.axline((0, 0), slope=1, color=plots.GREY, zorder=0)
    left.set(xlabel="Promised risk", ylabel="Observed premature share")
    right.set(xlabel="Promised risk", ylabel="Recovered", ylim=(0, 1))
    cost.set(xlabel="FLOPs a trace", ylabel=f"Recovered at risk {DEFAULT_RISK}", xscale="log", ylim=(0, 1))
    left.legend(frameon=False)
    write_bytes(folder / "risk.png", plots.png(left))


def by_group(rows: list[LabelledTrace], rulers: list[Ruler], kept: list[int], found: list[np.ndarray]) -> None:
    groups = defaultdict(list)
    for index, row in enumerate(rows):
        confidence = concluded_by(found[index])[kept[index]]
        sure = "under 0.9" if confidence < 0.9 else "over 0.97" if confidence > 0.97 else "0.9 to 0.97"
        for name in groups_of(row) + [f"confidence: {sure}"] * (kept[index] < len(found[index]) - 1):
            groups[name].append(index)
    for name, some in sorted(groups.items()):
        if len(some) >= FEWEST_IN_A_GROUP:
            show(name, [rulers[index] for index in some], [kept[index] for index in some])


def interval(measure: str, rows: list[LabelledTrace], rulers: list[Ruler], kept: list[int]) -> Estimate:
    problems = defaultdict(list)
    for index, row in enumerate(rows):
        problems[row.problem].append(index)
    members = list(problems.values())

    def of_problems(picked: np.ndarray) -> float:
        some = [index for problem in picked for index in members[problem]]
        return score([rulers[index] for index in some], [kept[index] for index in some])[measure]

    return bootstrap(of_problems, np.arange(len(members)))


def flops_a_trace(model: HCCModel, rows: list[LabelledTrace]) -> float:
    traces = [row.trace for row in rows]
    total = 2.0 * model.num_parameters() * sum(len(trace.sentences) for trace in traces)
    if model.config.reads_states:
        tokens = tokenize(load_tokenizer(model.config), [t.question for t in traces], [t.pieces() for t in traces])
        total += flops(Backbone.load(model.config, pick_device()), tokens)
    return total / len(traces)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:])) if len(sys.argv) == 4 else sys.exit(__doc__)
