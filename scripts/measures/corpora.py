"""Measure `hcc clean` as users run it: its speed, its use of the cores, its memory and its start-up."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from measures.timing import ROUNDS, long_rows, seconds

SAMPLES = Path(__file__).parent.parent / "samples.jsonl"
SHORTEST = 12_000


def recombined(rows: list[dict], count: int, characters: int = SHORTEST, seed: int = 0) -> Iterator[dict]:
    """Yield distinct rows: the start of a real trace, then paragraphs from all traces, then its own reply."""
    rng = random.Random(seed)
    parts = [(row["question"], *row["response"].rpartition("</think>")) for row in rows]
    parts = [(question, text.split("\n\n"), reply) for question, text, tag, reply in parts if tag]
    pool = [paragraph for _, paragraphs, _ in parts for paragraph in paragraphs[1:]]
    for number in range(count):
        question, paragraphs, reply = rng.choice(parts)
        chosen, size = [], 0
        for paragraph in paragraphs:
            if size >= characters / 2:
                break
            chosen.append(paragraph)
            size += len(paragraph)
        while size < characters:
            chosen.append(rng.choice(pool))
            size += len(chosen[-1])
        yield {"id": number, "question": question, "response": "\n\n".join(chosen) + f"\n</think>{reply}"}


def write_rows(path: Path, rows: Iterable[dict]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def start_clean(source: Path, output: Path, *flags: str) -> psutil.Popen:
    command = [sys.executable, "-m", "hcc_datasets", "clean", str(source), "--output", str(output), *flags]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def watch(*runs: psutil.Popen, until: Path | None = None) -> dict[str, float]:
    """Wait for the runs to end, or for a file to appear. Return their time and the peak memory of any one process."""
    start, peak, used = time.perf_counter(), 0, {}
    while any(run.poll() is None for run in runs) and not (until and until.exists()):
        for run in runs:
            with suppress(psutil.Error):
                for process in (run, *run.children()):
                    peak, used[process.pid] = max(peak, process.memory_info().rss), sum(process.cpu_times()[:2])
        time.sleep(0.1)
    if not until and any(run.returncode for run in runs):
        raise SystemExit("hcc clean failed.")
    elapsed = time.perf_counter() - start
    return {"seconds": round(elapsed, 1), "cpu_seconds": round(sum(used.values()), 1), "peak_gb": round(peak / 1e9, 3)}


def clean_against_cutter(rows: list[dict]) -> dict[str, float]:
    """Time all of `hcc clean` after its imports against `hcc_cut` alone, both in one process on the long traces."""
    from datasets import Dataset

    from hcc_datasets import HCCCutter
    from hcc_datasets.corpus.manifest import Settings
    from hcc_datasets.corpus.run import Job
    from hcc_datasets.corpus.shards import Worker
    from hcc_datasets.sources.finding import find_source

    def clean(source: Path) -> None:
        output = Path(tempfile.mkdtemp(dir=source.parent))
        Job(find_source([str(source)]), output, Settings(), worker=Worker(processes=1), say=lambda line: None).run()

    pairs = long_rows(rows)
    with tempfile.TemporaryDirectory() as scratch:
        clean(write_rows(Path(scratch, "warm-up.jsonl"), pairs[:1]))
        source, ds = write_rows(Path(scratch, "source.jsonl"), pairs), Dataset.from_list(pairs)
        times = [
            (seconds(partial(ds.map, HCCCutter(), batched=True)), seconds(partial(clean, source)))
            for _ in range(ROUNDS)
        ]
    bare, whole = np.min(times, axis=0)
    return {"traces": len(pairs), "throughput_kept": round(float(bare / whole), 3)}


def use_of_cores(rows: list[dict], count: int) -> dict[str, float]:
    """Compare `hcc clean` with no flags against one process, and against one independent process for each core."""
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        parts = [list(recombined(long_rows(rows), count // cores, seed=seed)) for seed in range(cores)]
        whole = write_rows(scratch / "whole.jsonl", (row for part in parts for row in part))
        files = [write_rows(scratch / f"{index}.jsonl", part) for index, part in enumerate(parts)]
        one = watch(start_clean(whole, scratch / "one", "--num-proc", "1"))["seconds"]
        apart = watch(*(start_clean(file, scratch / file.stem, "--num-proc", "1") for file in files))["seconds"]
        ours = watch(start_clean(whole, scratch / "ours"))["seconds"]
    gains = {"gain": round(one / ours, 2), "gain_of_independent_processes": round(one / apart, 2)}
    return {"rows": count, "cores": cores, **gains, "share_of_that": round(apart / ours, 3)}


def memory_by_size(rows: list[dict], count: int) -> dict[str, dict[str, float]]:
    """Run on a corpus, on one with ten times the rows, and on one whose rows hold ten generations each."""
    rows = long_rows(rows)

    def with_generations() -> Iterator[dict]:
        every = recombined(rows, 10 * count)
        for some in zip(*[every] * 10, strict=True):
            yield {"question": some[0]["question"], "generations": [row["response"] for row in some]}

    corpora = {
        "base": recombined(rows, count),
        "more_rows": recombined(rows, 10 * count),
        "larger_rows": with_generations(),
    }
    with tempfile.TemporaryDirectory() as scratch:
        return {
            name: watch(start_clean(write_rows(Path(scratch, f"{name}.jsonl"), corpus), Path(scratch, name)))
            for name, corpus in corpora.items()
        }


def start_up() -> dict[str, float]:
    """Time `hcc clean` on four rows, against only importing datasets and the base class of a transformers model."""

    def cpu_seconds(*arguments: str) -> float:
        before = os.times()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        return sum(os.times()[2:4]) - sum(before[2:4])

    with tempfile.TemporaryDirectory() as scratch:
        clean = ["-m", "hcc_datasets", "clean", str(SAMPLES), "--output"]
        ours = min(cpu_seconds(*clean, f"{scratch}/{turn}") for turn in range(ROUNDS))
    imports = cpu_seconds("-c", "import datasets; from transformers import PreTrainedModel")
    return {"cpu_seconds": round(ours, 2), "share_of_imports": round(ours / imports, 2)}


def killed_and_resumed(rows: list[dict], count: int) -> dict[str, object]:
    """Clean a large corpus, with a kill after a third of it, and check that every row is there in order."""
    import pyarrow.parquet as pq

    with tempfile.TemporaryDirectory() as scratch:
        source, output = write_rows(Path(scratch, "source.jsonl"), recombined(rows, count)), Path(scratch, "out")
        shards, first = -(-count // 1000), start_clean(source, output)
        before = watch(first, until=output / f"records/train-{shards // 3:05}-of-{shards:05}.parquet")
        first.kill()
        after = watch(start_clean(source, output))
        if pq.read_table(output / "data", columns=["id"])["id"].to_pylist() != list(range(count)):
            raise SystemExit("Rows were lost or reordered.")
        totals = json.loads((output / "manifest.json").read_text())["totals"]["train"]
        size = {"rows": count, "gb": round(source.stat().st_size / 1e9, 2), "reasoning_tokens": totals["tokens"]}
    return {**size, "statuses": totals["rows"], "before_the_kill": before, "after": after}
