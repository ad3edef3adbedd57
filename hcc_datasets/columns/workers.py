"""Make torch safe in the processes that `num_proc` and data loaders fork."""

import os

import torch

from hcc_datasets.errors import HCCError
from hcc_datasets.model.devices import pick_device

_IMPORTED_BY = os.getpid()


def is_forked() -> bool:
    return os.getpid() != _IMPORTED_BY


def settle_threads() -> None:
    """A fork inherits torch's thread pool without its threads, and would wait for them for ever."""
    if is_forked():
        torch.set_num_threads(1)


def worker_device(requested: str | None, rank: int | None) -> torch.device:
    device = torch.device(requested) if requested else pick_device(rank)
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", (rank or 0) % max(1, torch.cuda.device_count()))
    if is_forked() and (device.type == "mps" or (device.type == "cuda" and torch.cuda._is_in_bad_fork())):
        raise HCCError(
            f"{device.type.upper()} cannot start in this forked worker. Leave num_proc out, or call "
            "multiprocess.set_start_method('spawn', force=True) first, under `if __name__ == '__main__':`."
        )
    return device
