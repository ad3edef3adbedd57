"""The output folder of `hcc clean`: its shards, their records, and the files that mark a run as unfinished."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock

from hcc_datasets.columns.loading import save_head
from hcc_datasets.corpus import cards
from hcc_datasets.corpus.manifest import CUTTER, MANIFEST, Manifest
from hcc_datasets.corpus.records import STORED_RECORD, Record, Tally, upgraded
from hcc_datasets.errors import HCCError
from hcc_datasets.model import HCCModel
from hcc_datasets.rows import BATCH_ROWS
from hcc_datasets.sources.finding import UNFINISHED
from hcc_datasets.storage import PARTIAL, atomically, write_bytes, write_text
from hcc_datasets.traces.status import Status

DATA, RECORDS, DROPPED, PLOT = "data", "records", "dropped", "lengths.png"
_LOCK = ".lock"
_NOT_DONE = "This run has not finished. Run the same `hcc clean` command again to resume from its finished shards.\n"


class Shard(NamedTuple):
    split: str
    name: str
    rows: range


@dataclass(frozen=True)
class Folder:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> "Folder":
        return cls(path, Manifest.read(path))

    @classmethod
    def open_finished(cls, path: Path) -> "Folder":
        folder = cls.open(path)
        if not folder.is_finished:
            raise HCCError(f"The run in {path} has not finished, so it cannot be reused. Run its command again first.")
        return folder

    def check_reuse(self, manifest: Manifest) -> None:
        """Raise an error unless this folder's stored probabilities belong to the rows and cutter of `manifest`."""
        wanted = manifest.options
        options = replace(
            self.manifest.options,
            question_column=wanted.question_column,
            response_column=wanted.response_column,
            reasoning_column=wanted.reasoning_column,
            limit=wanted.limit,
            shard_size=wanted.shard_size,
        )
        if differences := self.manifest.differences(replace(manifest, options=options)):
            raise HCCError(f"{self.path} was made with {'; '.join(differences)}. Give those, or leave --reuse out.")

    @classmethod
    def claim(cls, path: Path, manifest: Manifest, model: HCCModel) -> "Folder":
        """Start a run in `path`, or join the same run there."""
        path.mkdir(parents=True, exist_ok=True)
        with FileLock(path / _LOCK):
            if not (path / MANIFEST).exists():
                manifest.write(path)
            folder = cls.open(path)
            if differences := folder.manifest.differences(manifest):
                raise HCCError(
                    f"{path} holds a run with {'; '.join(differences)}. "
                    "Give the same settings to resume it, or another --output."
                )
            if not folder.is_finished:
                folder._mark_unfinished()
                # A copy of the head (the small trained network) keeps the run usable if the shipped cutter changes.
                save_head(model, path / CUTTER)
        return folder

    @property
    def shards(self) -> list[Shard]:
        size, found = self.manifest.options.shard_size, []
        for split, rows in self.manifest.source["splits"].items():
            starts = range(0, rows, size)
            digits = max(5, len(str(len(starts))))
            for index, start in enumerate(starts):
                name = f"{split}-{index:0{digits}}-of-{len(starts):0{digits}}.parquet"
                found.append(Shard(split, name, range(start, min(start + size, rows))))
        return found

    def has(self, shard: Shard) -> bool:
        return all((self.path / part / shard.name).exists() for part in (DATA, RECORDS))

    @property
    def is_finished(self) -> bool:
        is_marked = self.manifest.totals is not None and not (self.path / UNFINISHED).exists()
        return is_marked and all(map(self.has, self.shards))

    def write(self, shard: Shard, batches: Iterable[tuple[pa.Table, pa.Table]]) -> None:
        """Write one shard from `batches`, which are pairs of a table of rows and a table of their records."""
        with ExitStack() as stack:
            files = [stack.enter_context(atomically(self.path / part / shard.name)) for part in (DATA, RECORDS)]
            writers: list[pq.ParquetWriter] = []
            dropped = []
            for rows, records in batches:
                is_dropped = pc.equal(records["status"], Status.DROPPED.value)
                tables = rows.filter(pc.invert(is_dropped)), records
                dropped.append(rows.filter(is_dropped))
                writers = writers or [
                    stack.enter_context(pq.ParquetWriter(file, table.schema))
                    for file, table in zip(files, tables, strict=True)
                ]
                for writer, table in zip(writers, tables, strict=True):
                    if table.num_rows:
                        writer.write_table(table)
            # Write the dropped rows first, because the shard counts as done as soon as its own files appear.
            if (aside := pa.concat_tables(dropped)).num_rows:
                with atomically(self.path / DROPPED / shard.name) as file:
                    pq.write_table(aside, file)

    def records(self, shard: Shard) -> Iterator[Record]:
        with pq.ParquetFile(self.path / RECORDS / shard.name) as file:
            for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
                yield from map(upgraded, batch.to_pylist())

    def tally(self, *splits: str) -> Tally:
        """Return the totals of a finished run over `splits`, or over all splits by default."""
        totals = self.manifest.totals or {}
        return sum((Tally.from_dict(totals[split]) for split in splits or totals), Tally())

    @property
    def kept_splits(self) -> list[str]:
        """Return the splits of a finished run that still have rows, since `load_dataset` fails on an empty split."""
        return [
            split for split in self.manifest.source["splits"] if set(self.tally(split).rows) != {Status.DROPPED.value}
        ]

    def finish(self) -> "Folder | None":
        """Write the totals and the card once every shard is done, and return the finished folder.

        Return None if shards are missing or the run has already finished, so that only one process gets the folder.
        """
        with FileLock(self.path / _LOCK):
            if Folder.open(self.path).is_finished or not all(map(self.has, self.shards)):
                return None
            tallies = {split: Tally() for split in self.manifest.source["splits"]}
            for shard in self.shards:
                self._upgrade_records(shard)
                tallies[shard.split] += Tally.of(self.records(shard))
            totals = {split: tally.to_dict() for split, tally in tallies.items()}
            finished = Folder(self.path, replace(self.manifest, totals=totals))
            finished.manifest.write(self.path)
            finished._write_card()
            for partial in self.path.rglob(f".*{PARTIAL}"):
                partial.unlink()
            (self.path / UNFINISHED).unlink(missing_ok=True)
        return finished

    def _upgrade_records(self, shard: Shard) -> None:
        """Rewrite a shard's records if they are in an older format, so that all shards share one schema."""
        if pq.read_schema(self.path / RECORDS / shard.name).names != STORED_RECORD.names:
            table = pa.Table.from_pylist(list(self.records(shard)), STORED_RECORD)
            with atomically(self.path / RECORDS / shard.name) as file:
                pq.write_table(table, file)

    def _mark_unfinished(self) -> None:
        write_text(self.path / UNFINISHED, _NOT_DONE)
        # Stop `load_dataset` from loading a partial corpus: point it at a missing file whose name explains why.
        missing = {"train": "UNFINISHED-run-the-same-hcc-clean-command-again.parquet"}
        write_text(
            self.path / "README.md", cards.card_text(_NOT_DONE, configs=[cards.config_entry("default", missing)])
        )

    def _write_card(self) -> None:
        splits, tally = list(self.manifest.source["splits"]), self.tally()
        write_bytes(self.path / PLOT, cards.length_plot(tally))
        with_drops = [split for split in splits if self.tally(split).rows[Status.DROPPED.value]]
        parts = (("default", DATA, self.kept_splits), (RECORDS, RECORDS, splits), (DROPPED, DROPPED, with_drops))
        configs = [
            cards.config_entry(name, {split: f"{part}/{split}-*.parquet" for split in names})
            for name, part, names in parts
            if names
        ]
        text = cards.section(self.manifest, splits, tally, title=", ".join(splits), plot=PLOT, records=f"{RECORDS}/")
        card = cards.card_text(text, configs=configs, tags=cards.TAGS, **self.manifest.source["licence"])
        write_text(self.path / "README.md", card)
