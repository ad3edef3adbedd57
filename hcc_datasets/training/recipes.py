"""Named settings for a cutter and its training."""

from dataclasses import dataclass, field, replace
from typing import Any

from hcc_datasets.traces.cues import cue_names


@dataclass(frozen=True)
class Recipe:
    config: dict[str, Any] = field(default_factory=dict)
    """Arguments of `HCCConfig`."""
    epochs: int = 7
    batch_size: int = 16
    learning_rate: float = 2e-3
    weight_decay: float = 0.05
    planted_share: float = 0.0
    """The share of training traces that is added again with the answer given away."""
    replyless_share: float = 0.0
    """How often a trace is shown without its reply, as untagged corpora have it."""
    uncertainty_every: int = 1
    """Uncertainty targets take the whole backbone, so only one trace in this many may get them."""


RECIPES = {
    "default": Recipe(
        config={
            "backbone": "HuggingFaceTB/SmolLM2-135M-Instruct",
            "backbone_revision": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
            "backbone_layers": 3,
            "window": 256,
            "pooling": "mean",
            "cues": cue_names(),
            "cue_dropout": 0.2,
            "state_blackout": 0.5,
            "decision": "risk",
        },
        planted_share=0.1,
        replyless_share=0.25,
        uncertainty_every=40,
    ),
    # HCCConfig defaults to what the paper fixes. It gives no head sizes, loss weights or schedule: those are ours.
    "paper": Recipe(),
}
# The backbone only lends its tokenizer, to count with.
RECIPES["fast"] = replace(
    RECIPES["default"],
    config={**RECIPES["default"].config, "state_blackout": 1.0, "lambda_ent": 0.0, "lambda_geo": 0.0},
)
