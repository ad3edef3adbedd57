"""A trace's cues and its given answer. They take pure Python, so beside a GPU other processes compute them."""

import multiprocessing
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import multiprocess
import numpy as np
from loky import cpu_count, get_reusable_executor

from hcc_datasets.traces.cues import compute_cues
from hcc_datasets.traces.given import find_given
from hcc_datasets.traces.trace import Trace

_MOST_WORKERS = 16
_TRACES_A_TASK = 4


class TextFeatures(NamedTuple):
    cues: np.ndarray
    given: int | None


def features_of(trace: Trace, cues: Sequence[str]) -> TextFeatures:
    return TextFeatures(compute_cues(trace, cues), find_given(trace))


def start_features(traces: Sequence[Trace], cues: Sequence[str], workers: int) -> Iterator[TextFeatures]:
    """With workers, they start at once, and so run while the device does. Without, each is computed when asked for."""
    if not workers or len(traces) <= _TRACES_A_TASK or _is_a_worker():
        return (features_of(trace, cues) for trace in traces)
    # Unlike multiprocessing's, loky's processes neither fork CUDA nor run the user's script again.
    pool = get_reusable_executor(workers)
    return pool.map(features_of, traces, [cues] * len(traces), chunksize=_TRACES_A_TASK)


def spare_cores() -> int:
    """This process's share of the machine's cores, less its own."""
    return max(0, min(cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 1, _MOST_WORKERS))


def _is_a_worker() -> bool:
    """The processes of `num_proc` and of data loaders are the parallelism already, and may have no children."""
    return multiprocess.current_process().daemon or multiprocessing.current_process().daemon
