"""Measure how much a cutter gains from the hidden states of a language model (its backbone).

    python scripts/ablate.py TRAIN.jsonl CALIBRATION.jsonl CACHE_FOLDER [NAME ...]

Trains the paper's recipe (hidden states), the default recipe (text features), both together, and the paper's without
each extra loss. NAME selects some of these variants. Each trains on the same short traces with three seeds, and each
run prints a line of JSON. All are calibrated in the same way, so they are compared at equal risk.

The slow part is running all layers of SmolLM2-135M over whole traces. Its states are cached in CACHE_FOLDER.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

from hcc_datasets.model.devices import pick_device
from hcc_datasets.training.recipes import RECIPES, CutterRecipe
from hcc_datasets.training.run import make_config, train_cutter
from hcc_datasets.training.splits import read_split

LONGEST = 3_300
SEEDS = (0, 1, 2)
BACKBONE = RECIPES["default"].config["backbone"]


def changed(recipe: CutterRecipe, **config: object) -> CutterRecipe:
    """Return the recipe without added copies or folds, so that all variants train and calibrate on the same rows."""
    config = {**recipe.config, "backbone": BACKBONE, "decision": "risk", **config}
    return replace(recipe, config=config, planted_share=0.0, folds=0, uncertainty_every=4)


VARIANTS = {
    "paper": changed(RECIPES["paper"]),
    "default": changed(RECIPES["default"]),
    "both": changed(RECIPES["default"], state_blackout=0.5, lambda_ent=0.005, lambda_geo=0.005),
    "no-kl": changed(RECIPES["paper"], lambda_kl=0.0),
    "no-uncertainty": changed(RECIPES["paper"], lambda_ent=0.0),
    "no-geometry": changed(RECIPES["paper"], lambda_geo=0.0),
}


def main(labels: str, calibration: str, cache: str, *names: str) -> None:
    whole = read_split([Path(labels)], [Path(calibration)])
    split = replace(
        whole,
        training=[row for row in whole.training if row.trace.length < LONGEST],
        calibration=[row for row in whole.calibration if row.trace.length < LONGEST],
    )
    for name in names or VARIANTS:
        for seed in SEEDS:
            recipe = VARIANTS[name]
            model = train_cutter(
                split, make_config(recipe), recipe, cache_folder=Path(cache), device=pick_device(), seed=seed
            )
            line = {"variant": name, "seed": seed, "trained_on": len(split.training), "scored": len(split.calibration)}
            print(json.dumps({**line, **model.config.calibration["scores"]}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 3 else sys.exit(__doc__)
