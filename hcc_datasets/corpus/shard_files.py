"""The files of one shard: its rows, its dropped rows, and the records of what happened to each row."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import BaseFileLock, FileLock

from hcc_datasets.corpus.records import STORED_RECORD, Record, upgraded
from hcc_datasets.digests import file_digest
from hcc_datasets.rows import BATCH_ROWS
from hcc_datasets.storage import atomically
from hcc_datasets.traces.status import Status

DATA, RECORDS, DROPPED = "data", "records", "dropped"
LOCKS = ".locks"
# The key in a records file's metadata under which it keeps the digests of the shard's other files.
_DIGESTS = b"hcc_sha256"


@dataclass(frozen=True)
class Shard:
    folder: Path
    split: str
    name: str
    rows: range

    def path(self, part: str) -> Path:
        return self.folder / part / self.name

    @property
    def exists(self) -> bool:
        return self.path(DATA).exists() and self.path(RECORDS).exists()

    def lock(self) -> BaseFileLock:
        """Whoever writes or deletes the shard holds this, so that several runs can share a folder."""
        (self.folder / LOCKS).mkdir(exist_ok=True)
        return FileLock(self.folder / LOCKS / self.name)

    def is_whole(self, schema: pa.Schema | None = None) -> bool:
        """Whether every file is there and as it was written.

        Folders before format 4 can only have their rows counted.
        """
        try:
            with pq.ParquetFile(self.path(RECORDS), page_checksum_verification=True) as records:
                count = sum(map(len, records.iter_batches(BATCH_ROWS, use_threads=False)))
                digests = json.loads((records.metadata.metadata or {}).get(_DIGESTS, b"{}"))
            parts = [part for part in (DATA, DROPPED) if part == DATA or self.path(part).exists()]
            return (
                count == len(self.rows) == sum(pq.read_metadata(self.path(part)).num_rows for part in parts)
                and all(file_digest(self.path(part)) == digest for part, digest in digests.items())
                and (schema is None or pq.read_schema(self.path(DATA)) == _as_stored(schema))
            )
        except (OSError, ValueError, pa.ArrowException):
            return False

    def delete(self) -> None:
        for part in (RECORDS, DATA, DROPPED):
            self.path(part).unlink(missing_ok=True)

    def write(self, batches: Iterable[tuple[pa.Table, pa.Table]]) -> None:
        """Write pairs of a table of rows and a table of their records. The records file appears last."""
        self.delete()
        with (
            atomically(self.path(RECORDS)) as file,
            pq.ParquetWriter(file, STORED_RECORD, write_page_checksum=True) as record_writer,
        ):
            writers: dict[str, pq.ParquetWriter] = {}
            with ExitStack() as stack:
                for rows, records in batches:
                    record_writer.write_table(records)
                    for part, table in _by_part(rows, records).items():
                        if part not in writers:
                            opened = stack.enter_context(atomically(self.path(part)))
                            writers[part] = stack.enter_context(pq.ParquetWriter(opened, table.schema))
                        if table.num_rows:
                            writers[part].write_table(table)
            digests = {part: file_digest(self.path(part)) for part in writers}
            record_writer.add_key_value_metadata({_DIGESTS: json.dumps(digests)})

    def records(self) -> Iterator[Record]:
        with pq.ParquetFile(self.path(RECORDS)) as file:
            for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
                yield from map(upgraded, batch.to_pylist())

    def upgrade_records(self) -> None:
        """Rewrite the records if they are in an older format, so that all shards share one schema."""
        if pq.read_schema(self.path(RECORDS)).names != STORED_RECORD.names:
            table = pa.Table.from_pylist(list(self.records()), STORED_RECORD)
            with atomically(self.path(RECORDS)) as file:
                pq.write_table(table, file)


def _by_part(rows: pa.Table, records: pa.Table) -> dict[str, pa.Table]:
    is_dropped = pc.equal(records["status"], Status.DROPPED.value)
    if not pc.any(is_dropped).as_py():
        return {DATA: rows}
    return {DATA: rows.filter(pc.invert(is_dropped)), DROPPED: rows.filter(is_dropped)}


def _as_stored(schema: pa.Schema) -> pa.Schema:
    """Return the schema as it reads back from Parquet, which lacks a few of Arrow's types."""
    file = pa.BufferOutputStream()
    pq.ParquetWriter(file, schema).close()
    return pq.read_schema(pa.BufferReader(file.getvalue()))
