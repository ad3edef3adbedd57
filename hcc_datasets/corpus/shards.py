"""Clean one process's share of a corpus's shards."""

import os
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from datasets.utils import tqdm

from hcc_datasets.columns.cutter import HCCCutter
from hcc_datasets.corpus.cleaner import Cleaner
from hcc_datasets.corpus.folder import Folder
from hcc_datasets.corpus.pool import in_order
from hcc_datasets.corpus.records import STORED_RECORD, Record
from hcc_datasets.corpus.shard_files import Shard
from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.arrow import table_rows
from hcc_datasets.sources.reading import Corpus


@dataclass(frozen=True)
class Worker:
    rank: int = 0
    world_size: int = 1
    device_rank: int = 0
    processes: int | None = None
    """How many processes clean this rank's batches. By default, one for each core."""

    @classmethod
    def of(cls, rank: int | None, world_size: int | None, processes: int | None = None) -> "Worker":
        """Take the ranks from the arguments, or else from torchrun, accelerate or Slurm's `srun`."""
        local_rank = os.environ.get("LOCAL_RANK")
        if rank is None and world_size is None:
            if {"RANK", "WORLD_SIZE"} <= os.environ.keys():
                rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
            elif _is_started_by_srun():
                rank, world_size = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
                local_rank = os.environ.get("SLURM_LOCALID")
        only_one_is_set = (rank is None) != (world_size is None)
        if only_one_is_set or (rank or 0) >= (world_size or 1):
            raise HCCError("Give --rank and --world-size together, with ranks from 0 to the world size minus one.")
        return cls(rank or 0, world_size or 1, int(local_rank or rank or 0), processes)

    def processes_for(self, cutter: HCCCutter) -> int | None:
        """A cutter that runs in torch uses the cores or the GPU by itself."""
        return self.processes or (None if cutter.runs_in_numpy else 1)

    def share(self, folder: Folder) -> list[Shard]:
        return folder.shards[self.rank :: self.world_size]


class Progress:
    """A progress bar that shows the rows done, tokens per second and the time left."""

    def __init__(self, worker: Worker, *, done: int, total: int) -> None:
        label = f"Cleaning (rank {worker.rank})" if worker.world_size > 1 else "Cleaning"
        self.bar = tqdm(desc=label, initial=done, total=total, unit="row", smoothing=0, position=worker.device_rank)
        self.start, self.tokens = time.perf_counter(), 0

    def add(self, records: pa.Table) -> None:
        self.tokens += pc.sum(records["tokens"]).as_py()
        self.bar.set_postfix_str(f"{self.tokens / (time.perf_counter() - self.start):,.0f} tokens/s", refresh=False)
        self.bar.update(records.num_rows)


def clean_shards(corpus: Corpus, cleaner: Cleaner, folder: Folder, worker: Worker, earlier: Folder | None) -> None:
    """Clean and write this worker's missing shards. `earlier` is a finished run whose probabilities are reused."""
    share = worker.share(folder)
    left = [shard for shard in share if not shard.exists]
    if not left:
        return
    total = sum(len(shard.rows) for shard in share)
    progress = Progress(worker, done=total - sum(len(shard.rows) for shard in left), total=total)

    def counted(results: Iterable[tuple[pa.Table, pa.Table]]) -> Iterator[tuple[pa.Table, pa.Table]]:
        for rows, records in results:
            progress.add(records)
            yield rows, records

    processes = worker.processes_for(cleaner.cutter)
    results = in_order(partial(_clean_batch, cleaner, worker.device_rank), _batches(corpus, left, earlier), processes)
    with progress.bar, closing(results):
        for shard in left:
            with shard.lock():
                batches = counted(_until_complete(results, shard))
                if shard.exists:
                    deque(batches, maxlen=0)
                else:
                    shard.write(batches)


def _until_complete(results: Iterator[tuple[pa.Table, pa.Table]], shard: Shard) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Yield one shard's results without asking for the next shard's, so that it is saved as soon as it is whole."""
    for rows, records in results:
        yield rows, records
        if records["row"][-1].as_py() == shard.rows[-1]:
            return


def _batches(corpus: Corpus, shards: Sequence[Shard], earlier: Folder | None) -> Iterator[tuple[Any, ...]]:
    """Yield each batch with the number of its first row, and with its records from the `earlier` run."""
    for split, some in groupby(shards, lambda shard: shard.split):
        for shard, pieces in groupby(_pieces(corpus, split, list(some)), itemgetter(0)):
            stored, start = replace(shard, folder=earlier.path).records() if earlier else iter(()), shard.rows.start
            for _, table in pieces:
                yield table, start, list(islice(stored, table.num_rows))
                start += table.num_rows


def _clean_batch(
    cleaner: Cleaner, device_rank: int, table: pa.Table, start: int, earlier: list[Record]
) -> tuple[pa.Table, pa.Table]:
    rows = table_rows(table)
    results = list(cleaner.clean(rows, device_rank, earlier))
    records = [{"row": number, **result.record} for number, result in enumerate(results, start)]
    return cleaner.written_to(table, rows, results), pa.Table.from_pylist(records, STORED_RECORD)


def _pieces(corpus: Corpus, split: str, shards: Sequence[Shard]) -> Iterator[tuple[Shard, pa.Table]]:
    """Yield (shard, batch) pairs. A shard's batches are the same whichever other shards are asked for."""
    ends = [shard.rows.stop for shard in shards]

    def overlapping(rows: range) -> Iterator[Shard]:
        for index in range(bisect_right(ends, rows.start), len(shards)):
            if shards[index].rows.start >= rows.stop:
                return
            yield shards[index]

    for start, table in corpus.tables(split, lambda rows: any(overlapping(rows))):
        for shard in overlapping(range(start, start + table.num_rows)):
            first = max(start, shard.rows.start)
            yield shard, table.slice(first - start, shard.rows.stop - first)
        if start + table.num_rows >= ends[-1]:
            return


def _is_started_by_srun() -> bool:
    """A batch script and an interactive shell get Slurm's task variables too, but there only one task runs."""
    names = os.environ.keys()
    is_batch_script = "SLURM_JOB_ID" in names and names.isdisjoint({"SLURM_STEP_ID", "SLURM_STEPID"})
    return {"SLURM_PROCID", "SLURM_NTASKS"} <= names and not is_batch_script and "SLURM_PTY_PORT" not in names
