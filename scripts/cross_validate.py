"""Compare training settings by cross-validation.

    python scripts/cross_validate.py LABELS.jsonl ... --try hidden_size=96,epochs=9

Each --try changes fields of the default recipe or of its config, and `--try ""` changes none. Three cutters are
trained, each without a third of the problems, and every row is scored by the one that did not see it. Each cutter has
one head (the small network that chooses the cut) unless `heads` is set. Give training files only.

For each kind of trace it prints the loss and `recovered`, the share of the removable text that is removed. That share
is the mean over the thresholds at which 2%, 3% and 4% of the traces are cut too early. The thresholds are chosen on
the same rows, so use the figures to compare settings, not to predict results on new data.
"""

import argparse
import json
from ast import literal_eval
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from measures.kinds import kind_of

from hcc_datasets.labelling.labels import LabelledTrace, read_labels
from hcc_datasets.labelling.scores import NEAR, Ruler, score
from hcc_datasets.model.decision import worth_the_risk
from hcc_datasets.model.devices import pick_device
from hcc_datasets.model.modeling_hcc import Judgement
from hcc_datasets.training.cache import StateCache, default_folder
from hcc_datasets.training.calibration import premature_below
from hcc_datasets.training.fit import cross_fitted_estimates
from hcc_datasets.training.recipes import RECIPES
from hcc_datasets.training.run import make_config
from hcc_datasets.training.tensors import build_items

PREMATURE_SHARES = (0.02, 0.03, 0.04)


def compare(rows: list[LabelledTrace], estimates: list[Judgement]) -> dict[str, str]:
    kinds = defaultdict(list)
    for row, estimate in zip(rows, estimates, strict=True):
        if row.calibrates:
            kinds[kind_of(row)].append((Ruler.of(row), *estimate))
    found = {}
    for kind in sorted(kinds.keys() - {"open-ended", "programs"}):
        rulers, probabilities, _ = zip(*kinds[kind], strict=True)
        pairs = list(zip(rulers, probabilities, strict=True))
        limits = [premature_below(ruler, p) for ruler, p in pairs]
        thresholds = np.quantile(limits, 1 - np.array(PREMATURE_SHARES))
        recovered = [score(rulers, [worth_the_risk(p, t) for p in probabilities])["recovered"] for t in thresholds]
        on_target = [
            p[ruler.first_safe :][ruler.ends[ruler.first_safe :] <= ruler.ideal + NEAR].sum() for ruler, p in pairs
        ]
        found[kind] = f"loss {-np.log(np.add(on_target, 1e-4)).mean():.3f}, recovered {np.mean(recovered):.3f}"
    if "open-ended" in kinds and "science and puzzles" in kinds:
        gate = np.quantile([open_ended for *_, open_ended in kinds["open-ended"]], 0.05)
        mistaken = np.mean([open_ended > gate for *_, open_ended in kinds["science and puzzles"]])
        found["open-ended"] = f"finding 95% of them also flags {mistaken:.3f} of science and puzzles"
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", type=Path, nargs="+", help="The label files to train and score on.")
    parser.add_argument(
        "--try", dest="trials", action="append", metavar="NAME=VALUE,...", help="Settings to try. Can be repeated."
    )
    parser.add_argument("--seed", type=int, default=0, help="The random seed.")
    arguments = parser.parse_args()
    rows, device, default = read_labels(arguments.labels)[0], pick_device(), RECIPES["default"]
    for trial in arguments.trials or [""]:
        changes = {name: literal_eval(value) for name, value in (each.split("=") for each in trial.split(",") if each)}
        recipe = replace(default, **{name: changes.pop(name) for name in vars(default).keys() & changes.keys()})
        config = make_config(recipe, **{"heads": 1, **changes})
        examples = build_items(rows, StateCache(default_folder(), config, device), recipe, arguments.seed)
        unseen = cross_fitted_estimates(config, examples, recipe, device=device, seed=arguments.seed)
        print(json.dumps({"trial": trial, **compare(rows, [unseen[index] for index in range(len(rows))])}), flush=True)


if __name__ == "__main__":
    main()
