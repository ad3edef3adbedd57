"""What a backbone's states are worth: python scripts/ablate.py TRAIN.jsonl CALIBRATION.jsonl CACHE_FOLDER [NAME ...]

Trains the paper's recipe, the default recipe and both together on the same short traces, with three seeds, and prints
a line of JSON for each run. All are calibrated alike, so they are compared at equal risk. The states take all layers
of SmolLM2-135M over whole traces, which is the slow part. They are kept in CACHE_FOLDER.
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
    """Without added copies and folds, so that every variant trains and calibrates on the same rows."""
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
