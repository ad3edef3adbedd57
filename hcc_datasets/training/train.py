"""From label files to a saved, calibrated cutter."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig

from hcc_datasets.errors import HCCError
from hcc_datasets.model import HCCConfig, HCCModel
from hcc_datasets.model.backbone import explain_missing_backbone, pinned
from hcc_datasets.model.decision import DEFAULT_RISK
from hcc_datasets.training.cache import StateCache
from hcc_datasets.training.calibration import calibrate
from hcc_datasets.training.examples import build_examples, cue_tensor
from hcc_datasets.training.fit import fit_head
from hcc_datasets.training.labels import LabelledTrace, read_labels
from hcc_datasets.training.recipes import Recipe

CALIBRATION_SHARE = 0.2
FEWEST_CALIBRATION_ROWS = math.ceil(1 / DEFAULT_RISK) - 1


@dataclass(frozen=True)
class Split:
    training: list[LabelledTrace]
    calibration: list[LabelledTrace]
    skipped: Counter[str]
    """Rows that are not used, by reason."""


def read_split(labels: Sequence[Path], calibration: Sequence[Path] = ()) -> Split:
    """Training and calibration rows with no problem in common. By default a fifth of the problems calibrates."""
    rows, skipped = read_labels(labels)
    if calibration:
        held_out, more = read_labels(calibration)
        skipped += more
    else:
        problems = sorted({row.problem for row in rows}, key=lambda name: hashlib.sha256(name.encode()).digest())
        chosen = set(problems[: math.ceil(CALIBRATION_SHARE * len(problems))])
        held_out = [row for row in rows if row.problem in chosen]
    held = {row.problem for row in held_out} | {row.trace.question for row in held_out}
    training = [row for row in rows if row.problem not in held and row.trace.question not in held]
    skipped += Counter(shares_a_calibration_problem=len(rows) - len(training) - (0 if calibration else len(held_out)))
    if not training:
        raise HCCError("Every problem is also a calibration problem, so none is left to train on. Give other problems.")
    return Split(training, held_out, skipped)


def make_config(recipe: Recipe, **overrides: Any) -> HCCConfig:
    """The recipe's settings, with the backbone pinned to its present commit and checked against them."""
    settings = {**recipe.config, **overrides}
    if overrides.get("backbone", recipe.config.get("backbone")) != recipe.config.get("backbone"):
        settings["backbone_revision"] = None
    try:
        config = HCCConfig(**settings)
    except ValueError as error:
        raise HCCError(str(error)) from None
    config = pinned(config)
    with explain_missing_backbone(config.backbone):
        backbone = AutoConfig.from_pretrained(
            config.backbone, revision=config.backbone_revision, trust_remote_code=False
        ).get_text_config()
    # OPT projects its last states to the width of its embeddings.
    config.backbone_width = getattr(backbone, "word_embed_proj_dim", backbone.hidden_size)
    if (config.backbone_layers or 0) > backbone.num_hidden_layers:
        raise HCCError(
            f"{config.backbone} has {backbone.num_hidden_layers} layers, so {config.backbone_layers} cannot be read. "
            "Choose fewer with --layers."
        )
    return config


def train_cutter(
    split: Split, config: HCCConfig, recipe: Recipe, *, cache_folder: Path, device: torch.device, seed: int = 0
) -> HCCModel:
    if config.decision == "risk" and len(split.calibration) < FEWEST_CALIBRATION_ROWS:
        raise HCCError(
            f"A risk of {DEFAULT_RISK} takes at least {FEWEST_CALIBRATION_ROWS} calibration traces, and there are "
            f"{len(split.calibration)}. Label more traces, or give --calibration a file of them."
        )
    cache = StateCache(cache_folder, config, device)
    model = fit_head(config, build_examples(split.training, cache, recipe, seed), recipe, device=device, seed=seed)
    traces = [row.trace for row in split.calibration]
    probabilities = [
        model.cut_probabilities(states, cue_tensor(trace, config.cues))
        for trace, states in zip(traces, cache.states(traces), strict=True)
    ]
    model.config.calibration = calibrate(split.calibration, probabilities, fit_confidence=config.decision == "risk")
    return model
