"""Cross-fitting: get an estimate for every training row from a cutter that did not train on its problem."""

import hashlib
from collections.abc import Sequence

import torch

from hcc_datasets.model import HCCConfig
from hcc_datasets.model.modeling_hcc import Estimate
from hcc_datasets.training.examples import Example
from hcc_datasets.training.fit import fit_cutter
from hcc_datasets.training.recipes import Recipe


def cross_fitted_estimates(
    config: HCCConfig, examples: Sequence[Example], recipe: Recipe, *, device: torch.device, seed: int
) -> dict[int, Estimate]:
    """Train a cutter for each of `recipe.folds`, without that fold's problems, and return its estimates by example."""
    problems = sorted({example.problem for example in examples}, key=lambda name: _digest(f"{seed} {name}"))
    if len(problems) < recipe.folds:
        return {}
    found: dict[int, Estimate] = {}
    for fold in range(recipe.folds):
        left_out = set(problems[fold :: recipe.folds])
        training = [example for example in examples if example.problem not in left_out]
        unseen = {index: example for index, example in enumerate(examples) if example.problem in left_out}
        model = fit_cutter(config, training, recipe, device=device, seed=seed)
        estimates = model.estimate([each.states for each in unseen.values()], [each.cues for each in unseen.values()])
        found.update(zip(unseen, estimates, strict=True))
    return found


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
