"""Run a cutter's model over traces: in NumPy if it reads only text features on a CPU, and otherwise in torch."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from hcc_datasets.columns.lazy_cutter import LazyCutter
from hcc_datasets.columns.numpy_head import NumpyHead
from hcc_datasets.columns.token_counter import TOKENIZER, TokenCounter
from hcc_datasets.columns.versions import by_version
from hcc_datasets.columns.workers import Hardware, start_features
from hcc_datasets.traces.trace import Trace, in_groups

# Groups of about 25,000 sentences. The NumPy head holds 5 kB for each, and is faster the more it has at once.
_BUDGET = 60_000


class Scores(NamedTuple):
    """What the model makes of one trace."""

    trace: Trace
    probabilities: np.ndarray
    open_ended: float
    token_counts: np.ndarray


class Runner(Protocol):
    def run(self, traces: Iterable[Trace], rank: int | None) -> Iterator[Scores]: ...

    def count_tokens(self, trace: Trace) -> np.ndarray: ...


def runs_in_numpy(config: Any, hardware: Hardware) -> bool:
    reads_only_text = not config.reads_states and len(config.cues) > config.word_slots
    is_usual = config.backbone == TOKENIZER and config.hidden_size % 2 == 0
    return reads_only_text and is_usual and hardware.device in (None, "cpu")


class NumpyRunner:
    def __init__(self, cutter: LazyCutter, text_workers: int | None) -> None:
        self.cutter, self.text_workers = cutter, text_workers or 0
        self._counter = TokenCounter(cutter.config.backbone_revision)

    def run(self, traces: Iterable[Trace], rank: int | None) -> Iterator[Scores]:
        config, weights = self.cutter.config, self.cutter.arrays()
        temperature = (config.calibration or {}).get("temperature", 1)
        heads = [NumpyHead(weights, temperature, version) for version in range(len(config.adapted_groups) + 1)]
        for group in in_groups(traces, token_budget=_BUDGET):
            yield from self._scores(group, heads)

    def _scores(self, traces: list[Trace], heads: list[NumpyHead]) -> Iterator[Scores]:
        config = self.cutter.config
        features = list(start_features(traces, config.cues, self.text_workers))
        found = by_version(
            config, traces, lambda version, some: heads[version].estimate([features[index].values for index in some])
        )
        for trace, each, (probabilities, open_ended) in zip(traces, features, found, strict=True):
            yield Scores(trace, each.for_every_sentence(probabilities), open_ended, self.count_tokens(trace))

    def count_tokens(self, trace: Trace) -> np.ndarray:
        return self._counter.count(trace.pieces())
