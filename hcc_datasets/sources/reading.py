"""Scan a source once, so that its column types and size are known before any work starts, then read it in batches."""

import hashlib
import json
import random
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa
from datasets.utils import tqdm

from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.arrow import table_rows, to_array
from hcc_datasets.rows import Row, batched
from hcc_datasets.sources.column_types import (
    ColumnType,
    arrow_type,
    conform,
    is_mixed,
    widen,
    with_huge_numbers_as_text,
)
from hcc_datasets.sources.files import DataFile
from hcc_datasets.sources.finding import find_source
from hcc_datasets.sources.source import Source
from hcc_datasets.sources.storable import check_schema


@dataclass(frozen=True)
class Corpus:
    source: Source
    schema: pa.Schema
    kinds: dict[str, ColumnType]
    files: dict[str, list[tuple[DataFile, int]]]
    """For each split that has rows, its files and how many rows are taken from each."""
    limit: int | None
    with_huge_numbers: set[str]
    """The columns that hold a whole number of more than 64 bits."""
    stamps: dict[DataFile, object]
    """What each file looked like before it was first read."""

    @classmethod
    def scan(cls, source: Source, limit: int | None = None) -> "Corpus":
        """Find the schema and count the rows. With `limit`, read at most that many rows of each split."""
        every = [file for files in source.splits.values() for file in files]
        if len({file.is_typed or file.format for file in every}) > 1:
            raise HCCError(
                "The source mixes kinds of files, whose column types may differ. Clean each kind separately."
            )
        kinds: dict[str, ColumnType] = {}
        schemas: list[pa.Schema] = []
        huge: set[str] = set()
        stamps = {file: file.stamp() for file in every}
        counted: dict[str, list[tuple[DataFile, int]]] = {}
        for split, files in source.splits.items():
            left = limit
            for file in files:
                if left == 0:
                    break
                count = _scan_typed(file, schemas, left) if file.is_typed else _scan_text(file, kinds, huge, left)
                left = left and left - count
                if count:
                    counted.setdefault(split, []).append((file, count))
        if not counted or not (schemas or kinds):
            raise HCCError(f"{', '.join(source.names)} has no rows. Give a source that holds traces.")
        schema = _unify(schemas) if schemas else pa.schema({name: arrow_type(kind) for name, kind in kinds.items()})
        return cls(source, schema, kinds, counted, limit, huge, stamps)

    @property
    def sizes(self) -> dict[str, int]:
        return {split: sum(count for _, count in files) for split, files in self.files.items()}

    @property
    def notes(self) -> list[str]:
        mixed = [name for name, kind in self.kinds.items() if is_mixed(kind)]
        is_csv = any(file.format == "csv" for files in self.files.values() for file, _ in files)
        return [
            *self.source.notes,
            *(f"The split {split!r} has no rows and is left out." for split in self.source.splits.keys() - self.files),
            *(f"The column {name!r} mixes types, so its numbers are stored as text." for name in mixed if not is_csv),
            *(
                f"The column {name!r} holds whole numbers of more than 64 bits, which are stored as text."
                for name in sorted(self.with_huge_numbers - set(mixed))
            ),
        ]

    def digest(self) -> str:
        """Return a hash that changes when the rows change, but not when the files are moved."""
        found = hashlib.sha256()
        for split, files in self.files.items():
            found.update(json.dumps([split, [count for _, count in files]]).encode())
            if self.source.commit:
                found.update(json.dumps([self.source.commit, [file.name for file, _ in files]]).encode())
            elif self.limit:
                for _, table in self.tables(split):
                    found.update(ascii(table.to_pylist()).encode())
            else:
                for file, _ in files:
                    with open(file.location, "rb") as content:
                        while block := content.read(2**20):
                            found.update(block)
        self.check_unchanged()
        return found.hexdigest()

    def sample(self) -> list[Row]:
        """Return the first rows of each split, for detecting the layout."""
        return [row for split in self.files for _, table in islice(self.tables(split), 1) for row in table_rows(table)]

    def rows(self) -> Iterator[Row]:
        """Yield the rows of all splits, in order."""
        return (row for split in self.files for _, table in self.tables(split) for row in table_rows(table))

    def draw(self, count: int, seed: int) -> dict[str, Row]:
        """Return a uniform sample of rows from all splits, in random order, with keys such as "train 17"."""
        total, start = sum(self.sizes.values()), 0
        order = random.Random(seed).sample(range(total), min(count, total))
        found = {}
        for split, size in self.sizes.items():
            wanted = sorted(index - start for index in order if start <= index < start + size)

            def among(rows: range, wanted: list[int] = wanted) -> list[int]:
                return wanted[bisect_left(wanted, rows.start) : bisect_left(wanted, rows.stop)]

            for first, table in self.tables(split, lambda rows: bool(among(rows))):
                for number in among(range(first, first + table.num_rows)):
                    found[start + number] = f"{split} {number}", table_rows(table.slice(number - first, 1))[0]
            start += size
        return dict(found[index] for index in order)

    def tables(
        self, split: str, is_wanted: Callable[[range], bool] = lambda rows: True
    ) -> Iterator[tuple[int, pa.Table]]:
        """Yield a split's batches, each with the number of its first row. Files with no wanted row are not opened."""
        start = 0
        for file, count in self.files[split]:
            position, end = start, start + count
            if is_wanted(range(start, end)):
                for table in self._read(file):
                    self.check_unchanged(file)
                    yield position, table.slice(0, end - position)
                    position += table.num_rows
                    if position >= end:
                        break
                else:
                    raise _changed(file)
            start = end

    def check_unchanged(self, *files: DataFile) -> None:
        """Raise an error if one of these files, or by default any file, has been written to since the scan began."""
        for file in files or self.stamps:
            if file.stamp() != self.stamps[file]:
                raise _changed(file)

    def _read(self, file: DataFile) -> Iterator[pa.Table]:
        try:
            yield from self._read_unchecked(file)
        except (ValueError, TypeError, KeyError, pa.ArrowException):
            self.check_unchanged(file)
            raise

    def _read_unchecked(self, file: DataFile) -> Iterator[pa.Table]:
        if file.is_typed:
            for batch in file.tables():
                columns = [
                    batch[field.name] if field.name in batch.schema.names else pa.nulls(len(batch), field.type)
                    for field in self.schema
                ]
                yield pa.table(columns, schema=self.schema)
            return
        spell = str if file.format == "csv" else json.dumps
        for some in batched(islice(file.rows(), self.limit)):
            columns = [
                to_array([conform(row.get(name), kind, spell) for row in some], self.schema.field(name).type)
                for name, kind in self.kinds.items()
            ]
            yield pa.table(columns, schema=self.schema)


def read_rows(
    names: Sequence[str], *, limit: int | None = None, usual_split: str = "", **options: Any
) -> Iterator[Row]:
    """Return an iterator over the rows of a source. `options` are passed to `find_source`.

    If the source has several splits and `options` names none, only `usual_split` is read, or all if that is empty.
    """
    source = find_source(names, **options)
    if usual_split and len(source.splits) > 1 and not options.get("splits"):
        source = find_source(names, **{**options, "splits": [usual_split]})
    return Corpus.scan(source if limit else source.downloaded(), limit).rows()


def _scan_typed(file: DataFile, schemas: list[pa.Schema], limit: int | None) -> int:
    schema, count = file.shape()
    check_schema(list(schema), file.name)
    if count:
        schemas.append(schema)
    return min(count, limit or count)


def _scan_text(file: DataFile, kinds: dict[str, ColumnType], huge: set[str], limit: int | None) -> int:
    count, is_csv = 0, file.format == "csv"
    for row in tqdm(islice(file.rows(), limit), desc=f"Checking {file.name}", unit="row", delay=2, leave=False):
        count += 1
        for name, value in row.items():
            kinds[name] = widen(kinds.get(name, "null"), value, is_csv=is_csv)
            if isinstance(value, list | dict | int) and with_huge_numbers_as_text(value) != value:
                huge.add(name)
    return count


def _changed(file: DataFile) -> HCCError:
    return HCCError(f"{file.name} has changed while it was being read. Wait until it is complete, and run again.")


def _unify(schemas: list[pa.Schema]) -> pa.Schema:
    try:
        return pa.unify_schemas(schemas)
    except pa.ArrowException as error:
        raise HCCError(
            f"The source's files differ in their column types ({error}). Clean them one --split or file at a time."
        ) from None
