"""Measure adapting on a group that the cutter never saw: python scripts/learning_curve.py TRACES_FOLDER WORK_FOLDER

A base cutter with one head is trained and calibrated on short traces alone. It is then adapted to ever more labels of
long traces, and scored on long and short traces of other problems. The base is kept in WORK_FOLDER for the next run.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import torch

from hcc_datasets.columns.loading import load_cutter
from hcc_datasets.digests import shuffled
from hcc_datasets.labelling.labels import LabelledTrace, read_labels
from hcc_datasets.model import HCCModel
from hcc_datasets.training.adapt import Adapter, scores_of
from hcc_datasets.training.cache import StateCache
from hcc_datasets.training.recipes import RECIPES
from hcc_datasets.training.run import judge, make_config, train_cutter
from hcc_datasets.training.splits import read_split

CPU, RISK = torch.device("cpu"), 0.03
LONG = 12_000


def of_length(rows: list[LabelledTrace]) -> tuple[list[LabelledTrace], list[LabelledTrace]]:
    """Return the short and the long traces of mathematics and multiple choice."""
    rows = [row for row in rows if row.fields.get("group", "long") in ("short", "long")]
    return [row for row in rows if row.trace.length < LONG], [row for row in rows if row.trace.length >= LONG]


def base_cutter(traces: Path, work: Path) -> HCCModel:
    if not (work / "base").exists():
        recipe = replace(RECIPES["default"], folds=0)
        split = read_split([traces / "train.jsonl"])
        split = replace(split, training=of_length(split.training)[0], calibration=of_length(split.calibration)[0])
        train_cutter(split, make_config(recipe, heads=1), recipe, cache_folder=work, device=CPU).save_pretrained(
            work / "base"
        )
    return load_cutter(str(work / "base"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help="The folder with train, train-2, dev and dev-2 as JSON Lines.")
    parser.add_argument("work", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[30, 100, 300])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    base = base_cutter(arguments.traces, arguments.work)
    (_, pool), (short, long) = (
        of_length(read_labels([arguments.traces / f"{name}{part}.jsonl" for part in ("", "-2")])[0])
        for name in ("train", "dev")
    )
    cache = StateCache(arguments.work, base.config, CPU)

    def report(model: HCCModel, **about: int) -> None:
        groups = {"long": long, "short": short}
        calibration = model.config.calibration
        found = {name: scores_of(judge(model, rows, cache), calibration, RISK) for name, rows in groups.items()}
        print(json.dumps({**about, **found, "printed": calibration.get("adapted")}), flush=True)

    report(base, labels=0, long_traces=len(long), short_traces=len(short))
    for seed in arguments.seeds:
        adapter = Adapter(base, RECIPES["default"], cache, seed)
        order = shuffled({row.problem for row in pool}, str(seed))
        rows = sorted(pool, key=lambda row: order.index(row.problem))
        for size in arguments.sizes:
            report(adapter.adapt(rows[:size]), labels=len(rows[:size]), seed=seed)


if __name__ == "__main__":
    main()
