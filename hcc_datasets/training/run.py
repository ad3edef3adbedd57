"""Train and calibrate a cutter on labelled traces."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig

from hcc_datasets.columns.torch_runner import run_model
from hcc_datasets.errors import HCCError
from hcc_datasets.labelling.labels import LabelledTrace
from hcc_datasets.model import HCCConfig, HCCModel
from hcc_datasets.model.backbone import explain_missing_backbone, pinned
from hcc_datasets.model.configuration_hcc import FORMAT_VERSION
from hcc_datasets.model.decision import HIGHEST_DEFAULT_RISK
from hcc_datasets.traces.features import features_of
from hcc_datasets.training.cache import StateCache
from hcc_datasets.training.calibration import Judged, calibrate, held_out_scores
from hcc_datasets.training.fit import cross_fitted_estimates, fit_cutter
from hcc_datasets.training.recipes import CutterRecipe
from hcc_datasets.training.splits import Split
from hcc_datasets.training.tensors import build_items

FEWEST_CALIBRATION_ROWS = math.ceil(1 / HIGHEST_DEFAULT_RISK) - 1


def make_config(recipe: CutterRecipe, **overrides: Any) -> HCCConfig:
    """Return the recipe's config, with the backbone (the frozen language model) pinned to a commit and checked."""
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
    split: Split,
    start: HCCConfig | HCCModel,
    recipe: CutterRecipe,
    *,
    cache_folder: Path,
    device: torch.device,
    seed: int = 0,
) -> HCCModel:
    """Train and calibrate a cutter, from scratch if `start` is a config and from its weights if it is a cutter.

    A cutter that is given no training rows is only recalibrated.
    """
    config = start.config if isinstance(start, HCCModel) else start
    concluding = sum(not row.is_open_ended for row in split.calibration)
    if config.decision == "risk" and concluding < FEWEST_CALIBRATION_ROWS:
        raise HCCError(
            f"A risk of {HIGHEST_DEFAULT_RISK} takes at least {FEWEST_CALIBRATION_ROWS} calibration traces, and "
            f"there are {concluding}. Label more traces, or give --calibration a file of them."
        )
    cache, earlier, config.calibration = StateCache(cache_folder, config, device), config.calibration or {}, None
    cross_fitted = []
    if isinstance(start, HCCModel) and not split.training:
        model = start
    else:
        items = build_items(split.training, cache, recipe, seed)
        if not isinstance(start, HCCModel):
            config.lambda_open *= any(row.is_open_ended for row in split.training)
            unseen, rows = cross_fitted_estimates(start, items, recipe, device=device, seed=seed), split.training
            cross_fitted = [Judged(row, *unseen[i]) for i, row in enumerate(rows) if unseen and row.calibrates]
        model = fit_cutter(start, items, recipe, device=device, seed=seed)
    calibration = calibrate(
        judge(model, split.calibration, cache),
        cross_fitted,
        fit_confidence=config.decision == "risk",
        earlier=earlier,
    )
    model.config.calibration, model.config.format_version, model.card = calibration, FORMAT_VERSION, None
    if split.test:
        calibration["test"] = held_out_scores(judge(model, split.test, cache), calibration)
    calibration["trained_on"] = {"rows": len(split.training), "from_a_cutter": isinstance(start, HCCModel)}
    if seen := earlier.get("trained_on", {}).get("traces"):
        calibration["trained_on"]["traces"] = seen
    calibration["editors"] = editors_of(split.training + split.calibration)
    return model


def editors_of(rows: Sequence[LabelledTrace]) -> list[str]:
    return sorted({str(row.fields["editor"]) for row in rows if "editor" in row.fields})


def judge(model: HCCModel, rows: Sequence[LabelledTrace], cache: StateCache) -> list[Judged]:
    """Run the model on labelled traces, as cutting does."""
    traces = [row.trace for row in rows]
    found = run_model(model, traces, cache.states(traces), [features_of(trace, model.config.cues) for trace in traces])
    return [Judged(row, *judgement) for row, judgement in zip(rows, found, strict=True)]
