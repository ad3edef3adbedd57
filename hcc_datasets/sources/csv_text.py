"""Read CSV text as spreadsheets and scripts write it: with any of the usual separators, and perhaps under a title."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, tee
from typing import Any

from hcc_datasets.errors import HCCError
from hcc_datasets.sources.column_types import read_cell
from hcc_datasets.sources.storable import check_names

_SEPARATORS = ",;\t|"
_RECORDS_TO_GUESS_FROM = 20
_LONGEST_COLUMN_NAME = 200


def csv_rows(lines: Iterator[str], name: str) -> Iterator[dict[str, Any]]:
    csv.field_size_limit(2**31 - 1)
    lines, *trials = tee(lines, 1 + len(_SEPARATORS))
    starts = {separator: _first_records(trial, separator) for separator, trial in zip(_SEPARATORS, trials, strict=True)}
    del trials
    prefers_tabs = ".tsv" in name.lower()
    separator = max(starts, key=lambda each: _fit(starts[each], is_expected=prefers_tabs and each == "\t"))
    titles = _count_titles(starts[separator])
    reader = csv.reader(lines, delimiter=separator, strict=True)
    header: list[str] = []
    start = 1
    try:
        for cells in reader:
            if not _is_blank(cells):
                if titles:
                    titles -= 1
                elif not header:
                    header = _header(cells, name)
                elif len(cells) != len(header):
                    raise csv.Error(f"it has {len(cells)} cells and the header has {len(header)}")
                else:
                    yield dict(zip(header, map(read_cell, cells), strict=True))
            start = reader.line_num + 1
    except csv.Error as error:
        raise HCCError(
            f"{name}, line {start} is not a CSV row ({error}). Every row needs a cell for each column, and a cell "
            "with a separator, quote or line break must be in quotes."
        ) from None


def _first_records(lines: Iterator[str], separator: str) -> list[list[str]]:
    """Return the first records under this separator, up to one that it cannot parse."""
    records: list[list[str]] = []
    with suppress(csv.Error):
        reader = csv.reader(lines, delimiter=separator, strict=True)
        records.extend(islice((cells for cells in reader if not _is_blank(cells)), _RECORDS_TO_GUESS_FROM))
    return records


def _fit(records: list[list[str]], *, is_expected: bool) -> tuple[bool, bool, int, int]:
    """Rate a separator: it should split the header, and give the rows below as many cells."""
    table = records[_count_titles(records) :]
    width = len(table[0]) if table else 0
    rows = sum(len(cells) == width for cells in table)
    is_even = width > 1 and rows == len(table) > 1
    return is_even, width > 1 and is_expected, rows * (width > 1), width


def _count_titles(records: list[list[str]]) -> int:
    """Count the lines above the header. A title fills fewer cells than the header below it, starting with the first."""
    widths = [max(index for index, cell in enumerate(cells, 1) if cell.strip()) for cells in records]
    for index, cells in enumerate(records[:-1]):
        is_widest = widths[index] > max(widths[:index], default=0) and len(cells) == len(records[-1])
        if is_widest and widths[index] > 1:
            return index if all(map(_could_be_a_name, cells)) else 0
    return 0


def _could_be_a_name(cell: str) -> bool:
    return len(cell) <= _LONGEST_COLUMN_NAME and "\n" not in cell and isinstance(read_cell(cell), str | None)


def _is_blank(cells: list[str]) -> bool:
    return not any(cell.strip() for cell in cells)


def _header(cells: list[str], name: str) -> list[str]:
    header = [cell or f"Unnamed: {index}" for index, cell in enumerate(cells)]
    check_names(header, name)
    return header
