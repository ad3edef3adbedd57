"""What each input of the head is worth: python scripts/ablate.py TRAIN.jsonl CALIBRATION.jsonl CACHE_FOLDER

Trains the default recipe with one change at a time. Each pooling needs its own pass of the backbone.
"""

import sys
from pathlib import Path

from hcc_datasets.model.devices import pick_device
from hcc_datasets.training.recipes import RECIPES
from hcc_datasets.training.splits import read_split
from hcc_datasets.training.train import make_config, train_cutter

VARIANTS = {
    "cues alone": {"state_blackout": 1.0},
    "states alone": {"cues": [], "state_blackout": 0.0},
    "last-token states": {"pooling": "last"},
}

if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    labels, calibration, cache = map(Path, sys.argv[1:])
    split, recipe = read_split([labels], [calibration]), RECIPES["default"]
    for name, changes in VARIANTS.items():
        model = train_cutter(split, make_config(recipe, **changes), recipe, cache_folder=cache, device=pick_device())
        print(f"{name}: {model.config.calibration['scores']}")
