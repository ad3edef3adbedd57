"""Draw a random sample of a corpus. Of a large dataset on the Hub, only the parts that hold the sample are fetched."""

import random
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, islice

import pyarrow as pa
import pyarrow.parquet as pq
from datasets.utils import tqdm

from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.arrow import table_rows
from hcc_datasets.rows import Row
from hcc_datasets.sources.files import DataFile, parse_row
from hcc_datasets.sources.reading import Corpus
from hcc_datasets.sources.source import Source

# A source of up to this size is simply downloaded.
SMALL_BYTES = 2**23
# Rows are taken from at least this many positions in the files. There are more if they fit in the budget below.
_FEWEST_PLACES = 8
_MOST_PLACES = 40
_BUDGET_BYTES, _BUDGET_SHARE = 2**25, 1 / 8
# Rows are drawn from all of a Parquet row group up to this size, and from the start of a larger one.
_WHOLE_GROUP_BYTES = 2**21
_BLOCK_BYTES = 2**16


@dataclass(frozen=True)
class Sample:
    name: str
    rows: dict[str, Row]
    """In random order, under names such as "train 17"."""
    total: int | None
    """How many rows the corpus has. This is estimated, or unknown, if only parts of it were read."""
    notes: list[str]
    is_clustered: bool = False


def draw_sample(source: Source, count: int, seed: int, limit: int | None = None) -> Sample:
    name, files = " ".join(source.names), [file for files in source.splits.values() for file in files]
    if not limit and not source.is_at_hand():
        sizes = {file: file.filesystem.size(file.location) for file in files}
        if sum(sizes.values()) > SMALL_BYTES:
            return _draw_clusters(name, sizes, count, random.Random(seed))
    corpus = Corpus.scan(source if limit else source.downloaded(), limit)
    notes = corpus.notes + [f"Only the first {limit} rows of each split were read."] * bool(limit)
    return Sample(name, corpus.draw(count, seed), sum(corpus.sizes.values()), notes)


def _draw_clusters(name: str, sizes: dict[DataFile, int], count: int, rng: random.Random) -> Sample:
    """Choose one place in each equal stretch of the source's bytes, and read a few rows there."""
    files, total = list(sizes), sum(sizes.values())
    if len({file.format for file in files}) > 1:
        raise HCCError("The source mixes kinds of files, whose column types may differ. Audit each kind separately.")
    reader = _RowGroups() if files[0].name.lower().endswith(".parquet") else _Lines()
    affordable = min(_BUDGET_BYTES, _BUDGET_SHARE * total) / reader.cost(files[0], sizes[files[0]])
    places = min(count, max(_FEWEST_PLACES, min(_MOST_PLACES, int(affordable))))
    ends = list(accumulate(sizes.values()))
    wanted: Counter[tuple[DataFile, int]] = Counter()
    for index in range(places):
        offset = int((index + rng.random()) * total / places)
        at = bisect_right(ends, offset)
        place = reader.place(files[at], offset - (ends[at] - sizes[files[at]]))
        wanted[files[at], place] += len(range(index, count, places))
    found: dict[str, Row] = {}
    for (file, place), rows in tqdm(wanted.items(), desc="Fetching the sample", unit="part", leave=False):
        found |= reader.read(file, place, rows, rng)
    if not found:
        raise HCCError(f"{name} has no rows. Give a source that holds traces.")
    columns = dict.fromkeys(column for row in found.values() for column in row)
    drawn: dict[str, Row] = {key: {**columns, **found[key]} for key in rng.sample(list(found), len(found))}
    note = (
        f"To avoid a download of {total / 1e6:,.0f} MB, the sample is clustered: its rows come from {len(wanted)} "
        "places in the dataset. If neighbouring rows are alike, the true intervals are wider than those shown, and the "
        "number of rows is an estimate. Download the dataset first for a sample of single rows."
    )
    return Sample(name, drawn, round(total * reader.rows / reader.bytes) if reader.bytes else None, [note], True)


class _RowGroups:
    """Reads Parquet files, in which a place is a row group."""

    def __init__(self) -> None:
        self.rows = self.bytes = 0
        self._footers: dict[DataFile, pq.FileMetaData] = {}

    def cost(self, file: DataFile, size: int) -> float:
        return size / max(1, self._footer(file).num_row_groups)

    def place(self, file: DataFile, offset: int) -> int:
        sizes = self._group_sizes(file)
        return min(bisect_right(list(accumulate(sizes)), offset), len(sizes) - 1)

    def read(self, file: DataFile, place: int, count: int, rng: random.Random) -> dict[str, Row]:
        if place < 0:
            return {}
        footer = self._footer(file)
        first, size = sum(footer.row_group(index).num_rows for index in range(place)), footer.row_group(place).num_rows
        count, is_small = min(count, size), self._group_sizes(file)[place] <= _WHOLE_GROUP_BYTES
        chosen = set(rng.sample(range(size), count) if is_small else range(count))
        rows = (row for batch in file.small_batches([place], footer) for row in table_rows(pa.table(batch)))
        numbered = islice(enumerate(rows), max(chosen, default=-1) + 1)
        return {f"{file.name} {first + number}": row for number, row in numbered if number in chosen}

    def _group_sizes(self, file: DataFile) -> list[int]:
        groups = map(self._footer(file).row_group, range(self._footer(file).num_row_groups))
        return [
            sum(group.column(index).total_compressed_size for index in range(group.num_columns)) for group in groups
        ]

    def _footer(self, file: DataFile) -> pq.FileMetaData:
        if file not in self._footers:
            with file.open() as opened:
                self._footers[file] = pq.read_metadata(opened)
            self.rows += self._footers[file].num_rows
            self.bytes += file.filesystem.size(file.location)
        return self._footers[file]


class _Lines:
    """Reads JSON Lines from any byte offset. Compressed files and other formats can only be read from their start."""

    def __init__(self) -> None:
        self.rows = self.bytes = 0

    def cost(self, file: DataFile, size: int) -> float:
        return 4 * _BLOCK_BYTES

    def place(self, file: DataFile, offset: int) -> int:
        return offset if file.name.lower().endswith((".jsonl", ".ndjson")) else 0

    def read(self, file: DataFile, place: int, count: int, rng: random.Random) -> dict[str, Row]:
        if not place:
            rows = (row for table in file.tables() for row in table_rows(table)) if file.is_typed else file.rows()
            return {f"{file.name} {number}": row for number, row in enumerate(islice(rows, count))}
        found: dict[str, Row] = {}
        with file.open(_BLOCK_BYTES) as opened:
            opened.seek(place)
            position = place + len(opened.readline())
            for line in islice(iter(opened.readline, b""), count):
                where = f"{file.name}, byte {position}"
                position += len(line)
                if line.strip():
                    found[where] = parse_row(line, where)
                    self.rows, self.bytes = self.rows + 1, self.bytes + len(line)
        return found
