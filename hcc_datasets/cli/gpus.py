"""Choose the GPU for a command that trains without a launcher."""

import os

import typer


def keep_to_one_gpu(device: str | None = None) -> str | None:
    """Hide every GPU but one from this process, and return the name that `device` then has.

    Given several GPUs and no launcher, transformers' `Trainer` ignores the chosen one and starts DataParallel, which
    trl refuses. This must run before CUDA starts. Counting the GPUs does not start it.
    """
    import torch

    kind, _, index = (device or "cuda").partition(":")
    count, index = torch.cuda.device_count(), index or "0"
    if kind != "cuda" or "LOCAL_RANK" in os.environ or count < 2 or index not in map(str, range(count)):
        return device
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    os.environ["CUDA_VISIBLE_DEVICES"] = visible.split(",")[int(index)] if visible else index
    typer.echo(f"This run uses one of {count} GPUs. `accelerate launch` trains a student on all of them.")
    return device and "cuda:0"
