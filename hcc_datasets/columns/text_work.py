"""Compute text features in other processes, so that a GPU does not wait for them."""

import multiprocessing
import os
from collections.abc import Iterator, Sequence

import multiprocess
from loky import cpu_count, get_reusable_executor

from hcc_datasets.traces.features import TextFeatures, features_of
from hcc_datasets.traces.trace import Trace

_MOST_WORKERS = 16
_TRACES_A_TASK = 4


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
