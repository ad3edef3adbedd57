"""Load the backbone (the frozen language model) and pool its hidden states into one vector per sentence."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import cast

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import cached_file

from .attention import use_blocks_where_faster
from .configuration_hcc import HCCConfig
from .devices import in_batches, pick_dtype, pick_token_budget, send
from .windows import Tokens, Window, plan_windows, stack_windows


@contextmanager
def explain_missing_backbone(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise OSError(
            f"The backbone {name!r} could not be loaded ({cause}) Check the name and the connection, and log in with "
            f"`hf auth login` if it is gated. For a machine without a network, run `hf download {name}` elsewhere "
            "and copy the Hugging Face cache over."
        ) from None


def backbone_identity(config: HCCConfig) -> str:
    """Return a string that changes with the backbone: a Hub model's commit, or a folder's file sizes and dates."""
    folder = Path(config.backbone)
    files = sorted(path for path in folder.iterdir() if path.is_file()) if folder.is_dir() else []
    stamps = [f"{path.name}:{path.stat().st_size}:{path.stat().st_mtime_ns}" for path in files]
    return " ".join([f"{config.backbone}@{config.backbone_revision}", *stamps])


def pinned(config: HCCConfig) -> HCCConfig:
    """Pin the backbone to an absolute path or to its current Hub commit. Changes `config` in place and returns it."""
    with explain_missing_backbone(config.backbone):
        if Path(config.backbone).is_dir():
            config.backbone = str(Path(config.backbone).resolve())
        else:
            found = cached_file(config.backbone, "config.json", revision=config.backbone_revision)
            config.backbone_revision = Path(str(found)).parent.name
    return config


def load_tokenizer(config: HCCConfig) -> PreTrainedTokenizerBase:
    with explain_missing_backbone(config.backbone):
        return _load_tokenizer(config.backbone, config.backbone_revision, backbone_identity(config))


@lru_cache(maxsize=2)
def _load_tokenizer(name: str, revision: str | None, identity: str) -> PreTrainedTokenizerBase:
    """`identity` makes a folder whose files have changed miss the cache."""
    return AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)


def load_language_model(config: HCCConfig, dtype: torch.dtype) -> PreTrainedModel:
    """Load the whole causal model on the CPU. transformers picks fused attention if the architecture supports it."""
    with explain_missing_backbone(config.backbone):
        return AutoModelForCausalLM.from_pretrained(
            config.backbone, revision=config.backbone_revision, dtype=dtype, trust_remote_code=False
        )


def window_size(config: HCCConfig, model: PreTrainedModel) -> int:
    """Return the window size in tokens. It never exceeds the backbone's context, even if the config sets no window."""
    return min(config.window or 2**31, context_length(model))


def context_length(model: PreTrainedModel) -> int:
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or 2**31


def no_states(sentences: int) -> torch.Tensor:
    """Return empty states, for a cutter that reads only text features."""
    return torch.zeros(sentences, 0)


class Backbone:
    """Runs the frozen language model in batches of at most `token_budget` tokens and pools the states by sentence."""

    def __init__(
        self, config: HCCConfig, model: PreTrainedModel, device: torch.device, token_budget: int | None = None
    ) -> None:
        self.config = config
        self.device = device
        self.token_budget = token_budget or pick_token_budget(device)
        self.window = window_size(config, model)
        self.model = cast(PreTrainedModel, model.base_model)
        if config.backbone_layers is not None:
            _keep_layers(self.model, config.backbone_layers)
        torch.nn.Module.to(self.model.requires_grad_(False).eval(), device)
        use_blocks_where_faster(self.model)

    @classmethod
    def load(
        cls, config: HCCConfig, device: torch.device, dtype: torch.dtype | None = None, token_budget: int | None = None
    ) -> "Backbone":
        return cls(config, load_language_model(config, dtype or pick_dtype(device)), device, token_budget)

    @torch.no_grad()
    def states(self, traces: Sequence[Tokens]) -> list[torch.Tensor]:
        """Return each trace's sentence states h_1..h_T, in fp32 and on the device."""
        pool = _Pool(traces, self.config.backbone_width, self.device)
        windows = plan_windows(traces, size=self.window, overlap=self.config.window_overlap)

        def read(part: slice) -> None:
            ids = send(stack_windows(traces, windows[part]), self.device)
            pool.add(windows[part], self.model(input_ids=ids, use_cache=False).last_hidden_state)

        fix = "Free that device, choose another, or use a cutter with a shorter window."
        self.token_budget = in_batches(read, [window.length for window in windows], self.token_budget, fix)
        return pool.states(self.config.pooling)


class _Pool:
    """Accumulates each sentence's summed and last token states, so that a sentence may span several windows."""

    def __init__(self, traces: Sequence[Tokens], width: int, device: torch.device) -> None:
        self.traces = traces
        self.sizes = [len(tokens.counts) for tokens in traces]
        self.offsets = np.cumsum([0, *self.sizes])
        self.sums = torch.zeros(sum(self.sizes), width, device=device)
        self.lasts = torch.zeros_like(self.sums)

    def add(self, windows: Sequence[Window], hidden: torch.Tensor) -> None:
        positions, sentences, is_last = [], [], []
        for row, window in enumerate(windows):
            edges = self.traces[window.trace].edges
            token = np.arange(window.fresh, window.end)
            sentence = np.searchsorted(edges[1:], token, side="right")
            positions.append(row * hidden.shape[1] + token - window.start)
            sentences.append(self.offsets[window.trace] + sentence)
            is_last.append(token == edges[sentence + 1] - 1)
        position, owner, last = (
            send(torch.from_numpy(indices), hidden.device)
            for indices in (np.concatenate(positions), np.concatenate(sentences), np.concatenate(is_last).nonzero()[0])
        )
        fresh = hidden.flatten(0, 1)[position].float()
        self.lasts[owner[last]] = fresh[last]
        # This comes last because a batch is retried after running out of memory, and a repeated sum would count twice.
        self.sums.index_add_(0, owner, fresh)

    def states(self, pooling: str) -> list[torch.Tensor]:
        counts = torch.from_numpy(np.concatenate([tokens.counts for tokens in self.traces])).to(self.sums.device)
        pooled = {"mean": self.sums.div_(counts.clamp(min=1)[:, None]), "last": self.lasts}
        return list(torch.cat([pooled[name] for name in pooling.split("_")], dim=1).split(self.sizes))


def _keep_layers(model: PreTrainedModel, count: int) -> None:
    """Keep only the first `count` layers. Architectures name the list of layers differently, so find it by length."""
    config = model.config.get_text_config()
    total = config.num_hidden_layers
    if not 0 < count <= total:
        raise ValueError(f"backbone_layers must be from 1 to {total} for this backbone, not {count}.")
    stack = next(part for part in model.modules() if isinstance(part, torch.nn.ModuleList) and len(part) == total)
    del stack[count:]
    config.num_hidden_layers = count
