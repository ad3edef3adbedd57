"""Run the evaluator: the language model that the diagnostics of He et al., appendix C, are measured with.

It gives each sentence's hidden state, each token's surprise (-log p) and how likely the answer is after each sentence.
The last is measured with a probe: the answer, appended to a prefix of the trace.
"""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache, PreTrainedModel
from transformers.cache_utils import DynamicLayer

from hcc_datasets.diagnostics.logits import last_states, surprise
from hcc_datasets.model.attention import use_blocks_where_faster
from hcc_datasets.model.backbone import context_length
from hcc_datasets.model.devices import in_batches, pick_token_budget
from hcc_datasets.model.windows import Tokens

# All probes in a step attend over the longest of their prefixes, so smaller steps waste less computation.
_PROBE_TOKENS = {"cpu": 256}
_MOST_PROBE_TOKENS = 2048


class Probe(NamedTuple):
    """The tokens appended to each prefix: `ids[:lead]` introduces the answer, and the rest is the answer to score."""

    ids: np.ndarray
    lead: int


@dataclass
class Reading:
    """The evaluator's output for one trace. Prefix 0 is the question alone, and prefix t ends with sentence t."""

    states: Tensor
    """(T + 1, width): h_0 to h_T."""
    tokens: Tensor | None = None
    """(reasoning tokens, 2): -log p and entropy."""
    answers: Tensor | None = None
    """(T + 1, answer tokens, 2): the same for the answer after each prefix."""


class Evaluator:
    def __init__(self, model: PreTrainedModel, device: torch.device, token_budget: int | None = None) -> None:
        self.model, self.device = model, device
        self.token_budget = token_budget or pick_token_budget(device)
        self.context = context_length(model)
        self.shares_prefixes = _takes_any_mask(model)
        torch.nn.Module.to(model.requires_grad_(False).eval(), device)
        use_blocks_where_faster(model)

    @torch.no_grad()
    def read(self, traces: Sequence[Tokens], probes: Sequence[Probe | None], *, score_tokens: bool) -> list[Reading]:
        """Return a reading for each trace. Each trace plus its probe must fit in the model's context."""
        order = sorted(range(len(traces)), key=lambda index: -len(traces[index].ids))
        readings: dict[int, Reading] = {}

        def read_batch(part: slice) -> None:
            some = order[part]
            found = self._read([traces[index] for index in some], [probes[index] for index in some], score_tokens)
            readings.update(zip(some, found, strict=True))

        lengths = [len(traces[index].ids) for index in order]
        fix = "Free that device, choose another, or lower max_tokens."
        self.token_budget = in_batches(read_batch, lengths, self.token_budget, fix)
        return [readings[index] for index in range(len(traces))]

    def _read(self, traces: list[Tokens], probes: list[Probe | None], score_tokens: bool) -> list[Reading]:
        ids = self._stack([tokens.ids for tokens in traces])
        is_shared = self.shares_prefixes and any(probes)
        hidden, cache = last_states(self.model, input_ids=ids, use_cache=is_shared)
        readings = []
        for row, tokens in enumerate(traces):
            first, end = int(tokens.edges[0]), len(tokens.ids)
            scores = (
                surprise(self.model, hidden[row, first - 1 : end - 1], ids[row, first:end]) if score_tokens else None
            )
            readings.append(Reading(hidden[row, torch.from_numpy(tokens.edges - 1)].float(), scores))
        del hidden
        probed = self._probe_cache(cache, traces, probes) if is_shared else self._probe_prefixes(traces, probes)
        for reading, probe, states in zip(readings, probes, probed, strict=True):
            if probe and states is not None:
                answer = torch.from_numpy(probe.ids[probe.lead :]).to(self.device)
                scores = surprise(self.model, states[:, probe.lead - 1 :].flatten(0, 1), answer.repeat(len(states)))
                reading.answers = scores.view(len(states), len(answer), 2)
        return readings

    def _probe_cache(self, cache: Any, traces: list[Tokens], probes: list[Probe | None]) -> list[Tensor | None]:
        """Return the hidden states of the probe after every prefix, reusing the trace's key-value cache.

        Each step runs many probes, and a mask lets each one see only its own prefix and itself. The longest prefixes go
        first, so the cache only ever needs to be cropped.
        """
        sizes = [len(probe.ids) - 1 if probe else 0 for probe in probes]
        left = [tokens.edges if probe else tokens.edges[:0] for tokens, probe in zip(traces, probes, strict=True)]
        width = min(_PROBE_TOKENS.get(self.device.type, _MOST_PROBE_TOKENS), self.token_budget // len(traces))
        found: list[list[Tensor]] = [[] for _ in traces]
        while any(map(len, left)):
            counts = [max(1, width // max(1, size)) for size in sizes]
            taken = [edges[-count:] for edges, count in zip(left, counts, strict=True)]
            left = [edges[:-count] for edges, count in zip(left, counts, strict=True)]
            seen = max(int(edges[-1]) for edges in taken if len(edges))
            if surplus := cache.get_seq_length() - seen:
                cache.crop(-surplus)
            prefix = self._stack([np.repeat(edges, size) for edges, size in zip(taken, sizes, strict=True)])
            offset = self._stack(
                [np.tile(np.arange(size), len(edges)) for edges, size in zip(taken, sizes, strict=True)]
            )
            ids = self._stack([np.tile(p.ids[:-1], len(e)) if p else e for p, e in zip(probes, taken, strict=True)])
            hidden, _ = last_states(
                self.model,
                input_ids=ids,
                position_ids=prefix + offset,
                attention_mask=self._mask(prefix, offset, seen),
                cache=cache,
                use_cache=True,
            )
            for row, (edges, size) in enumerate(zip(taken, sizes, strict=True)):
                if len(edges):
                    found[row].insert(0, hidden[row, : len(edges) * size].view(len(edges), size, -1))
        return [torch.cat(parts) if parts else None for parts in found]

    def _mask(self, prefix: Tensor, offset: Tensor, seen: int) -> Tensor:
        """Return an additive mask of shape (batch, 1, probe tokens, cache + probe tokens), 0 where a token may look."""
        index = torch.arange(prefix.shape[1], device=self.device)
        own = (index <= index[:, None]) & (index >= (index - offset)[..., None])
        allowed = torch.cat([torch.arange(seen, device=self.device) < prefix[..., None], own], -1)[:, None]
        return torch.zeros_like(allowed, dtype=self.model.dtype).masked_fill_(
            ~allowed, torch.finfo(self.model.dtype).min
        )

    def _probe_prefixes(self, traces: list[Tokens], probes: list[Probe | None]) -> list[Tensor | None]:
        """Return the same as `_probe_cache` with one pass per prefix, for models that cannot take a custom mask."""

        def after(prefix: np.ndarray, probe: Probe) -> Tensor:
            ids = self._stack([np.concatenate([prefix, probe.ids[:-1]])])
            return last_states(self.model, input_ids=ids)[0][0, len(prefix) :].clone()

        return [
            torch.stack([after(tokens.ids[:edge], probe) for edge in tokens.edges]) if probe else None
            for tokens, probe in zip(traces, probes, strict=True)
        ]

    def _stack(self, rows: list[np.ndarray]) -> Tensor:
        return torch.nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, rows)), batch_first=True).to(self.device)


def _takes_any_mask(model: PreTrainedModel) -> bool:
    """Return whether a custom mask and position ids fully control what the model attends to.

    They do not with sliding or local windows, a recurrent state, or positions that come from the mask (ALiBi).
    """
    config = model.config.get_text_config()
    if "position_ids" not in inspect.signature(model.forward).parameters:
        return False
    if getattr(config, "alibi", False) or getattr(config, "attention_types", None):
        return False
    return all(type(layer) is DynamicLayer for layer in DynamicCache(config=model.config).layers)
