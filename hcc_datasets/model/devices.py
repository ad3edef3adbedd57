"""Choose a device, a precision and a batch size."""

import os
import warnings
from collections.abc import Callable, Sequence

import torch

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
NO_CUDA = "torch cannot use this GPU, usually because its driver is too old. Update it, or install torch for its CUDA."
# On a CPU, larger batches fall out of the cache and get slower.
_TOKEN_BUDGETS = {"cpu": 2048, "mps": 8192, "cuda": 65536}


def pick_device(rank: int | None = None) -> torch.device:
    """Return a CUDA device if there is one, else MPS, else the CPU. Ranks are assigned to the GPUs in turn."""
    if count := torch.cuda.device_count():
        # The count comes from the driver's own tools, which also list a GPU that this torch cannot use.
        if torch.cuda.is_available():
            return torch.device("cuda", local_rank(rank) % count)
        warnings.warn(f"{NO_CUDA} The CPU is used for now.", stacklevel=1)
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def local_rank(rank: int | None) -> int:
    """Without a rank from `map`, take the one that torchrun or accelerate gave this process."""
    return max(0, int(os.environ.get("LOCAL_RANK", 0))) if rank is None else rank


def check_device(name: str) -> str | None:
    """Return why the device cannot be used, or None if it can.

    This avoids initialising CUDA, which would make it unusable in processes that are forked later.
    """
    kind, _, index = name.partition(":")
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (index or "0").isdecimal() and int(index or 0) < counts.get(kind, 0):
        return None
    found = ["cpu", *(f"cuda:{gpu}" for gpu in range(counts["cuda"])), *["mps"] * counts["mps"]]
    return f"There is no device {name!r} for this build of torch. Leave it out, or give one of: {', '.join(found)}."


def pick_dtype(device: torch.device) -> torch.dtype:
    """Return bf16 where the hardware supports it, else fp32. Emulated bf16 is slower, and fp16 can overflow."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = device.type == "cpu" and (cpu_has("avx512_bf16") or cpu_has("amx_tile"))
    return torch.bfloat16 if native else torch.float32


def cpu_has(instructions: str) -> bool:
    """Return whether the CPU has an instruction set. On a torch too old to tell, say no, which costs only speed."""
    return hasattr(torch.cpu, "get_capabilities") and bool(torch.cpu.get_capabilities().get(instructions))


def pick_token_budget(device: torch.device) -> int:
    return _TOKEN_BUDGETS.get(device.type, _TOKEN_BUDGETS["cpu"])


def send(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy a tensor to the device. Pinned memory lets a copy to a GPU overlap with the batch that is running there."""
    return values.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else values.to(device)


def in_batches(work: Callable[[slice], None], lengths: Sequence[int], token_budget: int, fix: str) -> int:
    """Call `work` on consecutive slices of the items, which must be sorted longest first.

    When memory runs out, the batch is halved and retried. Returns the token budget that remains in force. `fix` is the
    advice in the error that is raised if even a single item does not fit.
    """
    done = 0
    while done < len(lengths):
        count = min(max(1, token_budget // lengths[done]), len(lengths) - done)
        try:
            work(slice(done, done + count))
            done += count
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if count == 1:
                raise MemoryError(f"{lengths[done]} tokens at once do not fit in the device's memory. {fix}") from None
            token_budget = count // 2 * lengths[done]
    return token_budget


def is_out_of_memory(error: RuntimeError) -> bool:
    """Return whether memory ran out. Only CUDA has an exception class for that, so check the message too."""
    words = ("out of memory", "can't allocate memory")
    return isinstance(error, torch.OutOfMemoryError) or any(word in str(error) for word in words)
