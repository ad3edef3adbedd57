"""Helpers that measure time and peak memory, and choose the traces to measure on."""

import random
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch

from hcc_datasets.traces.trace import Trace, parse_trace

LONGEST = 16_000


ROUNDS = 3


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter() - start


def peak_gb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return round(peak / 1e9, 3)


def pick_traces(rows: list[dict], count: int) -> list[Trace]:
    parsed = (parse_trace(row["question"], row["response"]) for row in rows if len(row["response"]) < LONGEST)
    usable = [trace for trace in parsed if isinstance(trace, Trace)]
    return random.Random(0).sample(usable, min(count, len(usable)))


def in_child(work: Callable[..., dict[str, float]], *arguments: object) -> dict[str, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        return child.submit(work, *arguments).result()


def long_rows(rows: list[dict]) -> list[dict]:
    """Return the question and response of up to 100 long traces: those labelled so, or else those over `LONGEST`."""
    long = [row for row in rows if row.get("group") == "long"] or [
        row for row in rows if len(row["response"]) >= LONGEST
    ]
    return [{"question": row["question"], "response": row["response"]} for row in (long or rows)[:100]]
