"""The settings of a cutter. This module is copied into saved cutters, so it must run without hcc_datasets."""

from copy import copy
from typing import Any

from transformers import PreTrainedConfig

# Format 2 records which decision rule was calibrated. Format 3 adds several heads, a vocabulary and a calibration for
# each group of traces. Format 4 lets an adapted cutter hold the cutter that it started from.
FORMAT_VERSION = 4
POOLINGS = ("last", "mean", "mean_last")


class HCCConfig(PreTrainedConfig):
    """Settings for the backbone (a frozen language model), the head (a small trained network) and its calibration.

    `cues` lists the names of the text features that the head reads. The defaults follow the paper: the last layer, the
    state of each sentence's last token, the whole trace as context and no text features. `docs/model.md` describes each
    field.
    """

    model_type = "hcc"

    def __init__(
        self,
        *,
        backbone: str = "Qwen/Qwen2.5-0.5B-Instruct",
        backbone_revision: str | None = None,
        backbone_width: int = 896,
        backbone_layers: int | None = None,
        window: int | None = None,
        window_overlap: int = 32,
        pooling: str = "last",
        cues: list[str] | None = None,
        vocabulary_size: int = 0,
        word_dropout: float = 0.0,
        word_blackout: float = 0.0,
        heads: int = 1,
        adapted_groups: list[list[str]] | None = None,
        hidden_size: int = 128,
        encoder_layers: int = 2,
        latent_size: int = 32,
        dropout: float = 0.2,
        cue_dropout: float = 0.0,
        state_dropout: float = 0.5,
        state_blackout: float = 0.0,
        lambda_del: float = 0.02,
        lambda_kl: float = 1e-4,
        lambda_ent: float = 0.005,
        lambda_geo: float = 0.005,
        lambda_open: float = 0.0,
        decision: str = "most_likely",
        calibration: dict[str, Any] | None = None,
        format_version: int = 1,
        **kwargs: Any,
    ) -> None:
        if format_version > FORMAT_VERSION:
            raise OSError(
                f"This cutter is saved in format {format_version}, and this hcc-datasets reads up to "
                f"{FORMAT_VERSION}. Upgrade hcc-datasets."
            )
        if pooling not in POOLINGS:
            raise ValueError(f"pooling must be one of {', '.join(POOLINGS)}, not {pooling!r}.")
        if window is not None and not 0 < window_overlap <= window // 2:
            raise ValueError(f"window_overlap must be from 1 to half of window ({window}), not {window_overlap}.")
        self.backbone = backbone
        self.backbone_revision = backbone_revision
        self.backbone_width = backbone_width
        self.backbone_layers = backbone_layers
        self.window = window
        self.window_overlap = window_overlap
        self.pooling = pooling
        self.cues = list(cues or [])
        self.vocabulary_size = vocabulary_size
        self.word_dropout = word_dropout
        self.word_blackout = word_blackout
        self.heads = heads
        self.adapted_groups = list(adapted_groups or [])
        self.hidden_size = hidden_size
        self.encoder_layers = encoder_layers
        self.latent_size = latent_size
        self.dropout = dropout
        self.cue_dropout = cue_dropout
        self.state_dropout = state_dropout
        self.state_blackout = state_blackout
        self.lambda_del = lambda_del
        self.lambda_kl = lambda_kl
        self.lambda_ent = lambda_ent
        self.lambda_geo = lambda_geo
        self.lambda_open = lambda_open
        self.decision = decision
        self.calibration = calibration
        self.format_version = format_version
        super().__init__(**kwargs)

    def one_head(self) -> "HCCConfig":
        single = copy(self)
        single.heads, single.adapted_groups = 1, []
        return single

    def before_adapting(self) -> "HCCConfig":
        earlier = copy(self)
        earlier.adapted_groups = self.adapted_groups[1:]
        return earlier

    @property
    def reads_states(self) -> bool:
        return self.state_blackout < 1

    @property
    def word_slots(self) -> int:
        """The number of text features that are word codes and not measurements. They come last in `cues`."""
        return sum(name.startswith("word_") for name in self.cues)

    @property
    def state_size(self) -> int:
        """The width of one sentence's state."""
        return self.backbone_width * (2 if self.pooling == "mean_last" else 1)
