"""Turn traces into tokens, and tokens into the overlapping windows that the frozen language model reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase


@dataclass(frozen=True)
class Tokens:
    """The tokens of one question followed by its reasoning. Sentence t is `ids[edges[t] : edges[t + 1]]`."""

    ids: np.ndarray
    edges: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.edges)


class Window(NamedTuple):
    """Tokens `start:end` of a trace. Those before `fresh` are only context, and their states are not used."""

    trace: int
    start: int
    fresh: int
    end: int

    @property
    def length(self) -> int:
        return self.end - self.start


def tokenize(
    tokenizer: PreTrainedTokenizerBase, questions: Sequence[str], sentences: Sequence[Sequence[str]]
) -> list[Tokens]:
    """Tokenise each question together with its sentences, which must include their leading white space.

    No chat template is applied, because many templates drop the reasoning.
    """
    prompts = [question + "\n\n" for question in questions]
    encoded = tokenizer(
        [prompt + "".join(pieces) for prompt, pieces in zip(prompts, sentences, strict=True)],
        add_special_tokens=False,
        split_special_tokens=True,
        return_offsets_mapping=True,
        return_attention_mask=False,
        verbose=False,
    )
    start = [] if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]
    traces = []
    for ids, offsets, prompt, pieces in zip(
        encoded["input_ids"], encoded["offset_mapping"], prompts, sentences, strict=True
    ):
        ends = list(accumulate(map(len, pieces), initial=len(prompt)))
        edges = np.searchsorted([first for first, _ in offsets], ends) + len(start)
        traces.append(Tokens(np.array(start + ids), edges))
    return traces


def plan_windows(traces: Sequence[Tokens], *, size: int, overlap: int) -> list[Window]:
    """Return windows that cover every sentence token once, sorted longest first.

    A trace's windows do not depend on the other traces. The question may fill half of the first window, or more if the
    reasoning is short enough to leave room.
    """
    windows = []
    for index, tokens in enumerate(traces):
        fresh, total = int(tokens.edges[0]), len(tokens.ids)
        start = max(0, min(fresh - size // 2, total - size))
        while fresh < total:
            end = min(start + size, total)
            windows.append(Window(index, start, fresh, end))
            start, fresh = end - overlap, end
    return sorted(windows, key=lambda window: -window.length)


def stack_windows(traces: Sequence[Tokens], windows: Sequence[Window]) -> torch.Tensor:
    """Return the windows' token ids, padded on the right.

    A causal model never attends to later tokens, so it needs no padding mask and can use its fused kernel.
    """
    ids = np.zeros((len(windows), max(window.length for window in windows)), dtype=np.int64)
    for row, window in zip(ids, windows, strict=True):
        row[: window.length] = traces[window.trace].ids[window.start : window.end]
    return torch.from_numpy(ids)
