"""Read one data file from start to end in bounded memory. Errors name the line where the file is broken."""

import io
import json
import lzma
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePosixPath
from typing import IO, Any

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.compression import register_compression
from huggingface_hub.errors import HTTPError

from hcc_datasets.errors import HCCError
from hcc_datasets.rows import BATCH_BYTES, BATCH_ROWS, is_text
from hcc_datasets.sources.csv_text import csv_rows
from hcc_datasets.sources.storable import check_row, too_deep

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FORMATS = {
    ".jsonl": "json",
    ".ndjson": "json",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "csv",
    ".parquet": "parquet",
    ".arrow": "arrow",
}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
# Older versions of fsspec use a zstd reader that mistakes a truncated file for a complete one.
register_compression("zstd", zstd.ZstdFile, "zst", force=True)
LARGEST_JSON_ARRAY = 2**30
_ROWS_AT_ONCE = 5
_BLOCK_BYTES = 2**18
_ARROW_FILE = b"ARROW1"


def format_of(name: str) -> str | None:
    path = PurePosixPath(name.lower())
    return FORMATS.get(PurePosixPath(path.stem).suffix if path.suffix in _COMPRESSED else path.suffix)


@dataclass(frozen=True)
class DataFile:
    location: str
    """A local path, or an `hf://` address."""
    name: str

    @property
    def format(self) -> str | None:
        return format_of(self.name)

    @property
    def is_typed(self) -> bool:
        return self.format in ("parquet", "arrow")

    @property
    def is_remote(self) -> bool:
        return self.location.startswith("hf://")

    @property
    def filesystem(self) -> Any:
        return fsspec.filesystem("hf" if self.is_remote else "file")

    def stamp(self) -> object:
        """Return something that changes whenever a local file is written to.

        Files on the Hub are read at one commit.
        """
        if self.is_remote or not os.path.exists(self.location):
            return None
        status = os.stat(self.location)
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yield the rows of a JSON or CSV file, checking that Parquet can store their text."""
        if self.format == "csv":
            with self._open_text() as text:
                yield from csv_rows(_lines(text, self.name), self.name)
        else:
            yield from (check_row(row, where) for where, row in self.json_rows())

    def json_rows(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Read the file as JSON, whatever its extension. Yield (location, row) pairs, as in "a.jsonl, line 3"."""
        with self._open_text() as text:
            for where, row in _json_values(text, self.name):
                if not isinstance(row, dict):
                    raise HCCError(f"{where} is not a JSON object. Make each row an object with its columns as keys.")
                yield where, row

    @contextmanager
    def _open_text(self) -> Iterator[IO[str]]:
        with self.open() as file:
            # Bytes that are not UTF-8 become surrogates, so that `_lines` can report the line they are on.
            yield io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape", newline="")

    def shape(self) -> tuple[pa.Schema, int]:
        """Return the schema and the number of rows of a Parquet or Arrow file."""
        with self.open() as file:
            if self.format == "parquet":
                parquet = pq.ParquetFile(file)
                return parquet.schema_arrow, parquet.metadata.num_rows
            schema, batches = _arrow_batches(file)
            return schema, sum(batch.num_rows for batch in batches)

    def tables(self) -> Iterator[pa.Table]:
        """Yield the rows of a Parquet or Arrow file, in tables that are bounded both in rows and in bytes."""
        held: list[pa.RecordBatch] = []
        size = 0
        for batch in self.small_batches():
            held.append(batch)
            size += batch.nbytes
            if size >= BATCH_BYTES or len(held) * _ROWS_AT_ONCE >= BATCH_ROWS:
                yield pa.Table.from_batches(held).combine_chunks()
                held, size = [], 0
        if held:
            yield pa.Table.from_batches(held).combine_chunks()

    def small_batches(
        self, row_groups: list[int] | None = None, footer: pq.FileMetaData | None = None
    ) -> Iterator[pa.RecordBatch]:
        """A file's metadata does not show how large its rows are, so they are read a few at a time."""
        with self.open() as file:
            if self.format == "parquet":
                # Arrow keeps the memory of an earlier pass, which for a file with huge pages would double the peak.
                pa.default_memory_pool().release_unused()
                parquet = pq.ParquetFile(file, metadata=footer, buffer_size=_BLOCK_BYTES, pre_buffer=False)
                yield from parquet.iter_batches(_ROWS_AT_ONCE, row_groups, use_threads=False)
                return
            for batch in _arrow_batches(file)[1]:
                yield from (batch.slice(start, _ROWS_AT_ONCE) for start in range(0, batch.num_rows, _ROWS_AT_ONCE))

    @contextmanager
    def open(self, block_size: int = 2**20) -> Iterator[IO[bytes]]:
        # fsspec.open is avoided because it would read `[1]` or `::` in a file's name as a pattern.
        files, options = self.filesystem, dict[str, Any]()
        if self.is_remote:
            # Parquet's reader jumps between columns and buffers by itself, so reading ahead would fetch bytes twice.
            options = {"cache_type": "none"} if self.name.lower().endswith(".parquet") else {"block_size": block_size}
        try:
            with files.open(self.location, "rb", compression="infer", **options) as file:
                yield file
        except (OSError, HTTPError, EOFError, lzma.LZMAError, zlib.error, zstd.ZstdError, pa.ArrowException) as error:
            cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
            raise HCCError(
                f"{self.name} cannot be read ({cause}). Check that it is complete and matches its extension."
            ) from None


def parse_row(line: bytes, where: str) -> dict[str, Any]:
    """Parse one line from the middle of a JSON Lines file, whose number is not known."""
    with suppress(ValueError, RecursionError):
        if isinstance(row := _loads(line), dict):
            return row
    raise HCCError(f"{where} does not start a JSON object in UTF-8. A file must hold one complete object per line.")


def _loads(text: str | bytes) -> Any:
    # pandas writes NaN for a missing value of any type.
    return json.loads(text, parse_constant=lambda word: None if word == "NaN" else float(word))


def _arrow_batches(file: IO[bytes]) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    is_stream = file.read(len(_ARROW_FILE)) != _ARROW_FILE
    file.seek(0)
    if is_stream:
        stream = pa.ipc.open_stream(file)
        return stream.schema, stream
    reader = pa.ipc.open_file(file)
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches))


def _lines(text: IO[str], name: str) -> Iterator[str]:
    for number, line in enumerate(text, start=1):
        # UTF-16 without a byte-order mark reads as text with a NUL after every letter.
        if not is_text(line) or (number == 1 and "\0" in line[:2]):
            raise HCCError(f"{name}, line {number} is not UTF-8 text. Save the file as UTF-8.")
        yield line


def _json_values(text: IO[str], name: str) -> Iterator[tuple[str, Any]]:
    lines = enumerate(_lines(text, name), start=1)
    is_first = True
    for number, line in lines:
        # Files that were joined with `cat` have a byte-order mark in the middle.
        line = line.lstrip("\ufeff")
        if is_first and line.lstrip().startswith("["):
            whole = _array_text(chain([line], (rest for _, rest in lines)), name)
            for index, row in enumerate(_parse(whole, name, number), start=1):
                yield f"{name}, item {index}", row
        elif line.strip():
            yield f"{name}, line {number}", _parse(line.rstrip(), name, number)
            is_first = False


def _array_text(lines: Iterator[str], name: str) -> str:
    whole = io.StringIO(newline="")
    for line in lines:
        if whole.tell() + len(line) > LARGEST_JSON_ARRAY:
            raise HCCError(
                f"{name} is one JSON array of over {LARGEST_JSON_ARRAY / 2**30:g} GB, which is too much to read whole. "
                "Convert it to JSON Lines, as with `jq -c '.[]'`."
            )
        whole.write(line)
    return whole.getvalue()


def _parse(text: str, name: str, first_line: int) -> Any:
    try:
        return _loads(text)
    except RecursionError:
        raise too_deep(f"{name}, line {first_line}") from None
    except ValueError as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise HCCError(
            f"{name}, line {line} is not JSON ({getattr(error, 'msg', 'a number has too many digits')}). Fix or remove "
            "it: "
            "a file must hold one complete object per line, or one array of objects."
        ) from None
