"""Named settings for a cutter and its training."""

from dataclasses import dataclass, field
from typing import Any

from hcc_datasets.traces.features import feature_names
from hcc_datasets.traces.features.by_words import word_features


@dataclass(frozen=True)
class CutterRecipe:
    config: dict[str, Any] = field(default_factory=dict)
    """Arguments of `HCCConfig`."""
    epochs: int = 7
    batch_size: int = 16
    learning_rate: float = 2e-3
    weight_decay: float = 0.05
    planted_share: float = 0.0
    """The share of training traces that get an extra copy in which the answer is stated early, without derivation."""
    replyless_share: float = 0.0
    """How often a trace is shown without its reply, as corpora without reasoning tags store it."""
    boxless_share: float = 0.0
    """How often a trace is shown with no box around its answer."""
    accepted_lateness: int | None = None
    """Count any safe cut up to this many characters after the label as correct. With None, only the label counts."""
    folds: int = 0
    """The number of cross-validation folds. With folds, training rows are used for calibration too: each is scored by a
    cutter that was trained without its fold.
    """
    uncertainty_every: int = 1
    """Compute uncertainty targets for only one trace in this many, since they need the whole language model."""


_SMOLLM = {
    "backbone": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "backbone_revision": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
}

RECIPES = {
    # Text features only. The backbone (the frozen language model) is never run: only its tokenizer counts tokens.
    "default": CutterRecipe(
        config={
            **_SMOLLM,
            "state_blackout": 1.0,
            "cues": feature_names(word_features),
            "cue_dropout": 0.25,
            "vocabulary_size": 1500,
            "word_dropout": 0.25,
            "word_blackout": 0.15,
            "heads": 3,
            "hidden_size": 64,
            "encoder_layers": 2,
            "latent_size": 16,
            "dropout": 0.0,
            "lambda_del": 0.01,
            "lambda_ent": 0.0,
            "lambda_geo": 0.0,
            "lambda_open": 1.0,
            "decision": "risk",
        },
        learning_rate=6e-3,
        planted_share=0.1,
        replyless_share=0.15,
        boxless_share=0.2,
        accepted_lateness=0,
        folds=3,
        uncertainty_every=40,
    ),
    # Text features, and states from the first layers of a language model.
    "backbone": CutterRecipe(
        config={
            **_SMOLLM,
            "backbone_layers": 3,
            "window": 256,
            "pooling": "mean",
            "cues": feature_names(),
            "cue_dropout": 0.2,
            "state_blackout": 0.5,
            "decision": "risk",
        },
        planted_share=0.1,
        replyless_share=0.25,
        uncertainty_every=40,
    ),
    # HCCConfig's defaults follow the paper. It gives no head sizes, loss weights or schedule, so we chose those.
    "paper": CutterRecipe(),
}
RECIPES["fast"] = RECIPES["default"]
