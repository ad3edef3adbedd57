"""Where a model runs, also in the processes that `num_proc` and data loaders fork."""

import os
from dataclasses import dataclass

import torch

from hcc_datasets.errors import HCCError
from hcc_datasets.model.devices import DTYPES, check_device, pick_device, pick_dtype

_IMPORTED_BY = os.getpid()


def is_forked() -> bool:
    return os.getpid() != _IMPORTED_BY


def settle_threads() -> None:
    """A fork inherits torch's thread pool without its threads, and would wait for them for ever."""
    if is_forked():
        torch.set_num_threads(1)


@dataclass(frozen=True)
class Hardware:
    """The options that say where and in what precision a model runs."""

    device: str | None
    dtype: str | None
    token_budget: int | None

    @classmethod
    def of(
        cls, device: str | torch.device | None, dtype: str | torch.dtype | None, token_budget: int | None
    ) -> "Hardware":
        name = None if dtype is None else str(dtype).removeprefix("torch.")
        if name not in (None, *DTYPES):
            raise HCCError(f"dtype must be one of {', '.join(DTYPES)}, not {name!r}.")
        if token_budget is not None and (not isinstance(token_budget, int) or token_budget < 1):
            raise HCCError(f"token_budget must be a positive number of tokens, not {token_budget!r}.")
        if device and (problem := check_device(str(device))):
            raise HCCError(problem)
        return cls(str(device) if device else None, name, token_budget)

    def settle(self, rank: int | None = None) -> tuple[torch.device, torch.dtype]:
        """For this process."""
        settle_threads()
        device = worker_device(self.device, rank)
        return device, DTYPES[self.dtype] if self.dtype else pick_dtype(device)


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
