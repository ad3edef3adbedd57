"""What each part of the head is worth: python scripts/ablate.py TRAIN.jsonl CALIBRATION.jsonl CACHE_FOLDER [NAME ...]

Trains the default recipe with one change at a time, and prints a line of JSON for each. `generators` instead holds a
third of the generators out at a time, from training and calibration, and tests on their traces in TRAIN, the long ones
also apart.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from hcc_datasets.model.devices import pick_device
from hcc_datasets.training.cache import StateCache
from hcc_datasets.training.calibration import held_out_scores
from hcc_datasets.training.recipes import RECIPES
from hcc_datasets.training.splits import read_split
from hcc_datasets.training.train import make_config, predict, train_cutter

VARIANTS = {
    "default": {},
    "another-seed": {},
    "no-kl": {"lambda_kl": 0.0},
    "no-uncertainty": {"lambda_ent": 0.0},
    "no-geometry": {"lambda_geo": 0.0},
    # Other training rows would need uncertainty targets of their own, which take the whole backbone.
    "generators": {"lambda_ent": 0.0},
    "generators-fast": RECIPES["fast"].config,
    "no-cues": {"cues": [], "state_blackout": 0.0},
}
FOLDS = 3
LONG = 20_000


def main(labels: Path, calibration: Path, cache: Path, *names: Path) -> None:
    recipe, device = RECIPES["default"], pick_device()
    whole = read_split([labels], [calibration])
    for name in list(map(str, names)) or VARIANTS:
        splits = [whole]
        if name.startswith("generators"):
            ranked = [each for each, _ in Counter(row.fields["generator"] for row in whole.training).most_common()]
            folds = ([f"generator={each}" for each in ranked[fold::FOLDS]] for fold in range(FOLDS))
            splits = [read_split([labels], [calibration], test_on=fold) for fold in folds]
        for split in splits:
            config, seed = make_config(recipe, **VARIANTS[name]), int(name == "another-seed")
            model = train_cutter(split, config, recipe, cache_folder=cache, device=device, seed=seed)
            found, line = model.config.calibration, {"variant": name, "trained_on": len(split.training)}
            if long := [row for row in split.test if row.trace.length > LONG]:
                line["long"] = held_out_scores(long, predict(model, long, StateCache(cache, config, device)), found)
            print(json.dumps({**found.get("test", found), **line, "curve": None}), flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:])) if len(sys.argv) > 3 else sys.exit(__doc__)
