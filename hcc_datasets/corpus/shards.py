"""Clean one process's share of a corpus's shards."""

import time
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter

import pyarrow as pa
from datasets.utils import tqdm

from hcc_datasets.corpus.cleaner import Cleaner
from hcc_datasets.corpus.folder import Folder, Shard
from hcc_datasets.corpus.records import STORED_RECORD
from hcc_datasets.layouts.arrow import table_rows
from hcc_datasets.sources.reading import Corpus


@dataclass(frozen=True)
class Worker:
    rank: int = 0
    world_size: int = 1
    device_rank: int = 0

    def share(self, folder: Folder) -> list[Shard]:
        return folder.shards[self.rank :: self.world_size]


class Progress:
    """A progress bar that shows the rows done, tokens per second and the time left."""

    def __init__(self, worker: Worker, *, done: int, total: int) -> None:
        label = f"Cleaning (rank {worker.rank})" if worker.world_size > 1 else "Cleaning"
        self.bar = tqdm(desc=label, initial=done, total=total, unit="row", smoothing=0, position=worker.device_rank)
        self.start, self.tokens = time.perf_counter(), 0

    def add(self, tokens: int) -> None:
        self.tokens += tokens
        self.bar.set_postfix_str(f"{self.tokens / (time.perf_counter() - self.start):,.0f} tokens/s", refresh=False)
        self.bar.update()


def clean_shards(corpus: Corpus, cleaner: Cleaner, folder: Folder, worker: Worker, earlier: Folder | None) -> None:
    """Clean and write this worker's missing shards. `earlier` is a finished run whose probabilities are reused."""
    share = worker.share(folder)
    left = [shard for shard in share if not folder.has(shard)]
    if not left:
        return
    total = sum(len(shard.rows) for shard in share)
    progress = Progress(worker, done=total - sum(len(shard.rows) for shard in left), total=total)

    def cleaned(shard: Shard, tables: Iterator[pa.Table]) -> Iterator[tuple[pa.Table, pa.Table]]:
        stored, numbers = earlier.records(shard) if earlier else iter(()), iter(shard.rows)
        for table in tables:
            rows, results = table_rows(table), []
            for result in cleaner.clean(rows, worker.device_rank, list(islice(stored, len(rows)))):
                results.append(result)
                progress.add(result.record["tokens"])
            records = [{"row": next(numbers), **result.record} for result in results]
            yield cleaner.written_to(table, rows, results), pa.Table.from_pylist(records, STORED_RECORD)

    with progress.bar:
        for split, shards in groupby(left, lambda shard: shard.split):
            for shard, pieces in groupby(_pieces(corpus, split, list(shards)), itemgetter(0)):
                folder.write(shard, cleaned(shard, map(itemgetter(1), pieces)))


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
