"""Choose the device and worker processes, including inside the processes that `num_proc` and data loaders fork."""

from __future__ import annotations

import math
import multiprocessing
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import multiprocess
from loky import cpu_count, get_reusable_executor

from hcc_datasets.errors import HCCError
from hcc_datasets.traces.features import TextFeatures, features_of
from hcc_datasets.traces.trace import Trace

if TYPE_CHECKING:
    import torch

_DTYPES = ("float32", "bfloat16", "float16")
_IMPORTED_BY = os.getpid()
_MOST_WORKERS = 16
_TRACES_A_TASK = 4


def is_forked() -> bool:
    return os.getpid() != _IMPORTED_BY


def settle_threads() -> None:
    """Limit torch to one thread in a forked process, which would otherwise hang on threads that it did not inherit."""
    if is_forked() and "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)


@dataclass(frozen=True)
class Hardware:
    """The options that say where and in what precision a model runs."""

    device: str | None
    dtype: str | None
    token_budget: int | None

    @classmethod
    def of(
        cls, device: str | torch.device | None, dtype: str | torch.dtype | None, token_budget: int | None
    ) -> Hardware:
        name = None if dtype is None else str(dtype).removeprefix("torch.")
        if name not in (None, *_DTYPES):
            raise HCCError(f"dtype must be one of {', '.join(_DTYPES)}, not {name!r}.")
        if token_budget is not None and (not isinstance(token_budget, int) or token_budget < 1):
            raise HCCError(f"token_budget must be a positive number of tokens, not {token_budget!r}.")
        if device not in (None, "cpu"):
            from hcc_datasets.model.devices import check_device

            if problem := check_device(str(device)):
                raise HCCError(problem)
        return cls(str(device) if device else None, name, token_budget)

    def settle(self, rank: int | None = None) -> tuple[torch.device, torch.dtype]:
        """Return the device and dtype to use in this process."""
        from hcc_datasets.model.devices import DTYPES, pick_dtype

        settle_threads()
        device = worker_device(self.device, rank)
        return device, DTYPES[self.dtype] if self.dtype else pick_dtype(device)


def worker_device(requested: str | None, rank: int | None) -> torch.device:
    import torch

    from hcc_datasets.model.devices import NO_CUDA, local_rank, pick_device

    device = torch.device(requested) if requested else pick_device(rank)
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", local_rank(rank) % max(1, torch.cuda.device_count()))
    if device.type == "cuda" and not is_forked() and not torch.cuda.is_available():
        raise HCCError(NO_CUDA)
    if is_forked() and (device.type == "mps" or (device.type == "cuda" and not _cuda_starts())):
        raise HCCError(
            f"{device.type.upper()} cannot start in this forked worker. Leave num_proc out, or call "
            "multiprocess.set_start_method('spawn', force=True) first, under `if __name__ == '__main__':`."
        )
    return device


def start_features(traces: Sequence[Trace], names: Sequence[str], workers: int) -> Iterator[TextFeatures]:
    """Return an iterator over the traces' text features.

    Workers start at once, so that they run while the device is busy. Without workers, each trace's features are
    computed on demand.
    """
    if not workers or len(traces) <= _TRACES_A_TASK or _is_a_worker():
        return (features_of(trace, names) for trace in traces)
    # Unlike multiprocessing's, loky's processes neither fork CUDA nor run the user's script again.
    pool = get_reusable_executor(workers)
    return pool.map(features_of, traces, [names] * len(traces), chunksize=_TRACES_A_TASK)


def usable_cores() -> int:
    """Return this process's share of the cores, within the limits of its container, its affinity, Slurm and Ray."""
    cores = cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if "SLURM_JOB_ID" in os.environ or "SLURM_CPUS_PER_TASK" in os.environ:
        tasks, nodes = (int(os.environ.get(name, 1)) for name in ("SLURM_NTASKS", "SLURM_NNODES"))
        tasks = math.ceil(tasks / nodes) if "SLURM_STEP_ID" in os.environ else 1
        allotted = int(os.environ.get("SLURM_CPUS_ON_NODE", cores)) // tasks
        cores = min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", allotted)))
    if "RAY_RAYLET_PID" in os.environ:
        # Ray sets this to the number of cores that it gave the worker.
        cores = min(cores, int(os.environ.get("OMP_NUM_THREADS", 1)))
    return max(1, cores)


def spare_cores() -> int:
    """Return how many cores are free for workers beside this process."""
    return min(usable_cores() - 1, _MOST_WORKERS)


def _is_a_worker() -> bool:
    """Return whether this is a worker of `num_proc` or of a data loader. Those cannot start child processes."""
    return multiprocess.current_process().daemon or multiprocessing.current_process().daemon


def _cuda_starts() -> bool:
    """Return whether CUDA can start. It cannot in a fork of a process that has already used it."""
    import torch

    try:
        torch.cuda.init()
    except RuntimeError:
        return False
    return True
