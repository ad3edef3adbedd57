"""Measure memory and time over many rows."""

import json
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from measures.timing import ROUNDS, peak_gb, pick_traces, seconds

SCALE_ROWS = 2000


def memory_of_one_batch(rows: list[dict]) -> dict[str, float]:
    """Measure the time and peak memory of cutting all rows as one batch.

    Run this in a fresh process. The peak includes the interpreter, the libraries and the data.
    """
    from datasets import Dataset

    from hcc_datasets import HCCCutter

    ds = Dataset.from_list([{"question": row["question"], "response": row["response"]} for row in rows])
    elapsed = seconds(lambda: ds.map(HCCCutter(device="cpu"), batched=True, batch_size=len(ds)))
    return {"rows": len(ds), "seconds": round(elapsed), "peak_gb": peak_gb()}


def time_clean(rows: Iterable[dict], **options: Any) -> float:
    """Time all of `hcc clean` except its imports: loading the cutter, scanning, cutting and writing the output."""
    from hcc_datasets.corpus.manifest import Settings
    from hcc_datasets.corpus.run import Job
    from hcc_datasets.sources.finding import find_source

    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source.jsonl")
        with source.open("w") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
        job = Job(find_source([str(source)]), Path(scratch, "output"), Settings(**options), say=lambda line: None)
        return seconds(job.run)


def clean_against_cutter(rows: list[dict], count: int) -> dict[str, float]:
    from datasets import Dataset

    from hcc_datasets import hcc_cut

    rows = [{"question": trace.question, "response": trace.response} for trace in pick_traces(rows, count + 1)]
    time_clean(rows[:1])
    parts = [rows[1 + turn :: ROUNDS] for turn in range(ROUNDS)]
    times = [(seconds(partial(Dataset.from_list(part).map, hcc_cut, batched=True)), time_clean(part)) for part in parts]
    bare, whole = np.sum(times, axis=0)
    return {"traces": len(rows) - 1, "throughput_kept": round(float(bare / whole), 3)}


def clean_at_size(rows: list[dict], repeats: int) -> dict[str, float]:
    """Measure the time and peak memory of `hcc clean` on a corpus of a given size. Run this in a fresh process.

    Only one row in a hundred is cut, so that cutting does not hide the cost of reading and writing.
    """
    pairs = [{"question": row["question"], "response": row["response"]} for row in rows]
    block = [{**pairs[index % len(pairs)], "cut": index % 100 == 0} for index in range(SCALE_ROWS)]
    time_clean(block[:1])
    elapsed = time_clean((row for _ in range(repeats) for row in block), only=["cut=true"])
    return {"rows": repeats * SCALE_ROWS, "seconds": round(elapsed, 1), "peak_gb": peak_gb()}
