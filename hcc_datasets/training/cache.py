"""Cache the outputs of the backbone (the frozen language model) on disk, so that later training runs reuse them."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from huggingface_hub.constants import HF_ASSETS_CACHE
from safetensors.torch import load_file, save
from tqdm.auto import tqdm

from hcc_datasets.model.backbone import (
    Backbone,
    backbone_identity,
    load_language_model,
    load_tokenizer,
    no_states,
    window_size,
)
from hcc_datasets.model.configuration_hcc import HCCConfig
from hcc_datasets.model.devices import pick_dtype
from hcc_datasets.model.windows import tokenize
from hcc_datasets.storage import write_bytes
from hcc_datasets.traces.trace import Trace, in_groups
from hcc_datasets.training.targets import sentence_nll

FORMAT_VERSION = 1


def default_folder() -> Path:
    return Path(HF_ASSETS_CACHE, "hcc_datasets", "states")


class StateCache:
    """Stores one file per trace, named by a hash of all its inputs, so that a stale file is never read."""

    def __init__(self, folder: Path, config: HCCConfig, device: torch.device) -> None:
        self.folder = folder
        self.config = config
        self.device = device

    def states(self, traces: Sequence[Trace]) -> list[torch.Tensor]:
        if not self.config.reads_states:
            return [no_states(len(trace.sentences)) for trace in traces]
        settings = [self.config.backbone_layers, self.config.pooling]
        return self._get("states", settings, traces, self._compute_states)

    def nll(self, traces: Sequence[Trace]) -> list[torch.Tensor]:
        if not self.config.lambda_ent:
            return [torch.full((len(trace.sentences),), torch.nan) for trace in traces]
        return self._get("nll", [], traces, self._compute_nll)

    def _get(
        self,
        kind: str,
        settings: Sequence[object],
        traces: Sequence[Trace],
        compute: Callable[[list[Trace]], Iterator[torch.Tensor]],
    ) -> list[torch.Tensor]:
        reading = [FORMAT_VERSION, backbone_identity(self.config), self.config.window, self.config.window_overlap]
        keys = (json.dumps([*reading, *settings, trace.question, trace.pieces()]) for trace in traces)
        paths = [self.folder / f"{kind}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.safetensors" for key in keys]
        missing = {path: trace for path, trace in zip(paths, traces, strict=True) if not path.exists()}
        if missing:
            self.folder.mkdir(parents=True, exist_ok=True)
            computed = zip(missing, compute(list(missing.values())), strict=True)
            for path, values in tqdm(computed, desc=f"Sentence {kind}", total=len(missing), unit="trace", smoothing=0):
                write_bytes(path, save({kind: values.cpu()}))
        return [load_file(path)[kind] for path in paths]

    def _compute_states(self, traces: list[Trace]) -> Iterator[torch.Tensor]:
        tokenizer, backbone = load_tokenizer(self.config), Backbone.load(self.config, self.device)
        for group in in_groups(traces, token_budget=backbone.token_budget):
            tokens = tokenize(tokenizer, [trace.question for trace in group], [trace.pieces() for trace in group])
            yield from (states.bfloat16() for states in backbone.states(tokens))

    def _compute_nll(self, traces: list[Trace]) -> Iterator[torch.Tensor]:
        tokenizer = load_tokenizer(self.config)
        model = load_language_model(self.config, pick_dtype(self.device))
        torch.nn.Module.to(model, self.device)
        window = window_size(self.config, model)
        for trace in traces:
            [tokens] = tokenize(tokenizer, [trace.question], [trace.pieces()])
            yield sentence_nll(model, tokens, window=window, overlap=self.config.window_overlap)
