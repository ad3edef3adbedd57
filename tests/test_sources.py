"""Files and folders, as people save them."""

import bz2
import csv
import gzip
import io
import json
import lzma

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import jsonl, numbered
from datasets import Dataset, DatasetDict
from hypothesis import given
from hypothesis import strategies as st

from hcc_datasets import HCCError
from hcc_datasets.columns.batches import to_rows
from hcc_datasets.layouts.arrow import to_array
from hcc_datasets.sources import files
from hcc_datasets.sources.column_types import (
    CAN_LOAD_JSON,
    arrow_type,
    conform,
    is_mixed,
    widen,
    with_huge_numbers_as_text,
)
from hcc_datasets.sources.finding import find_source
from hcc_datasets.sources.reading import Corpus

ROWS = numbered(3)
LINES = jsonl(ROWS).encode()


def read(*paths, limit=None, **options):
    corpus = Corpus.scan(find_source(list(map(str, paths)), **options), limit)
    return {split: [row for _, table in corpus.tables(split) for row in to_rows(table)] for split in corpus.sizes}


def table(delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([ROWS[0].keys(), *(row.values() for row in ROWS)])
    return text.getvalue().encode()


def parquet(rows=None):
    data = io.BytesIO()
    pq.write_table(rows or pa.Table.from_pylist(ROWS), data)
    return data.getvalue()


SAVED = {
    "clean.jsonl": LINES,
    "windows.JSONL": b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n"),
    "blank-lines.jsonl": b"\n \n" + LINES.replace(b"\n", b"\n\n").rstrip(),
    "joined.jsonl": LINES.replace(b"\n{", b"\n\xef\xbb\xbf{"),
    "lines.json": LINES,
    "array.json": b"\n" + json.dumps(ROWS, indent=2).encode(),
    "a.jsonl.gz": gzip.compress(LINES),
    "a.jsonl.bz2": bz2.compress(LINES),
    "a.jsonl.xz": lzma.compress(LINES),
    "a.jsonl.zst": pa.compress(LINES, "zstd", asbytes=True),
    "clean.csv": table(),
    "excel [1].csv": b"\xef\xbb\xbf" + table(";") + b";;;\r\n\r\n",
    "tabs.tsv.gz": gzip.compress(table("\t")),
    "title.csv": b"My corpus, second draft\nExported on Monday\n\n" + table(),
    "padded title.csv": b"My corpus;;;\r\n;;;\r\n" + table(";"),
    "hint.csv": b"sep=|\r\n" + table("|"),
    "old mac.csv": table().replace(b"\r\n", b"\r"),
    "tabs.csv": table("\t"),
    "commas.tsv": table(),
    "a.parquet": parquet(),
    "a.parquet.gz": gzip.compress(parquet()),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_gives_the_clean_files_rows(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name])
    assert read(tmp_path / name) == {"train": ROWS}


BROKEN = {
    "cut-off.jsonl": (LINES + b'\n{"id": 3, "que', "line 5 is not JSON"),
    "comma.json": (b'[\n{"a": 1},\n]', "line 3 is not JSON"),
    "deep.jsonl": (b'{"a":' + b"[" * 100_000, "line 1 nests"),
    "number.jsonl": (LINES + b"7\n", "line 4 is not a JSON object"),
    "latin.jsonl": (LINES + b'{"question": "caf\xe9"}', "line 4 is not UTF-8"),
    "utf-16.csv": (table().decode().encode("utf-16"), "line 1 is not UTF-8"),
    "surrogate.jsonl": (LINES + b'{"response": "\\ud83d"}', "line 4 has half of a surrogate"),
    "empty.jsonl": (b"\n", "has no rows"),
    "header.csv": (b"question,response\n", "has no rows"),
    "ragged.csv": (table() + b"1,2\n", "is not a CSV row.*2 cells and the header has 4"),
    "nested.jsonl": (b'{"a":' + b"[" * 33 + b"]" * 33 + b"}", "line 1 nests .* more than 32 levels"),
    "nested-objects.jsonl": (b'{"a":' * 600 + b"1" + b"}" * 600, "line 1 nests .* more than 32 levels"),
    "key.jsonl": (b'{"meta": {"a\\ud83d": 1}}', "half of a surrogate"),
    "nul.jsonl": (b'{"meta": [{"a\\u0000b": 1}]}', "NUL character"),
    "twice.parquet": (parquet(pa.table([[1], [2]], names=["x", "x"])), "column 'x' twice"),
    "twice.csv": (b"a,a\n1,2\n", "column 'a' twice"),
    "quote.csv": (b'a,b\n1,2\n3,"four\nfive\n', "line 3 is not a CSV row"),
    "short.jsonl.gz": (gzip.compress(LINES)[:-20], "cannot be read"),
    "short.jsonl.zst": (SAVED["a.jsonl.zst"][:-20], "cannot be read"),
    "text.parquet": (LINES, "cannot be read"),
    "sheet.xlsx": (b"", "not of a kind that can be read"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_names_the_cause(tmp_path, name):
    (tmp_path / name).write_bytes(BROKEN[name][0])
    with pytest.raises(HCCError, match=BROKEN[name][1]):
        read(tmp_path / name)


def test_a_json_array_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_JSON_ARRAY", 100)
    (tmp_path / "a.json").write_text(json.dumps(ROWS))
    with pytest.raises(HCCError, match="Convert it to JSON Lines"):
        read(tmp_path / "a.json")


def test_types_come_from_the_whole_file_and_change_no_text(tmp_path):
    rows = [{"gold": 7, "tests": None, "day": "2020-01-02"}] * 600
    rows += [{"gold": "025", "tests": {"a": [1]}, "late": float("nan")}, {"gold": "[1, 2]", "tests": "025", "late": 1}]
    (tmp_path / "a.jsonl").write_text(jsonl(rows))
    assert read(tmp_path / "a.jsonl")["train"][-3:] == [
        {"gold": "7", "tests": None, "day": "2020-01-02", "late": None},
        {"gold": "025", "tests": {"a": [1]}, "day": None, "late": None},
        {"gold": "[1, 2]", "tests": "025", "day": None, "late": 1},
    ]


def test_csv_cells_are_typed_only_where_nothing_is_lost(tmp_path):
    (tmp_path / "a.csv").write_text("gold,n,price,ok,note\n025,1,1.50,True,NA\n7,,2.5,False,True\n")
    assert read(tmp_path / "a.csv")["train"] == [
        {"gold": "025", "n": 1, "price": "1.50", "ok": True, "note": "NA"},
        {"gold": "7", "n": None, "price": "2.5", "ok": False, "note": "True"},
    ]


def test_commas_in_the_header_of_a_tsv_file(tmp_path):
    (tmp_path / "a.tsv").write_text("question\tnotes, by, date, place\nWhy?\tnone\n")
    assert read(tmp_path / "a.tsv")["train"] == [{"question": "Why?", "notes, by, date, place": "none"}]


def test_csv_numbers_come_back_as_they_were_written(tmp_path):
    (tmp_path / "a.csv").write_text("gold,share,note\n42,0.5,a\n0.5,1.0,b\n7,2.25,c\n")
    rows = read(tmp_path / "a.csv")["train"]
    assert [(row["gold"], row["share"]) for row in rows] == [("42", 0.5), ("0.5", 1.0), ("7", 2.25)]


def test_a_folder_whose_name_is_a_pattern(tmp_path):
    (tmp_path / "data[1]").mkdir()
    (tmp_path / "data[1]/train.jsonl").write_bytes(LINES)
    with pytest.raises(HCCError, match="Rename the folder, or give its files"):
        read(tmp_path / "data[1]")
    assert read(tmp_path / "data[1]/train.jsonl") == {"train": ROWS}


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.sampled_from(["", "025", "[1]"])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner)
)


@given(st.lists(VALUES, min_size=1, max_size=4))
def test_any_json_values_survive_parquet(values):
    kind = "null"
    for value in values:
        kind = widen(kind, value)
    expected = [conform(value, kind) for value in values]
    data = io.BytesIO()
    pq.write_table(pa.table({"x": to_array(expected, arrow_type(kind)), "id": range(len(values))}), data)
    assert [row["x"] for row in to_rows(pq.read_table(data))] == expected
    assert is_mixed(kind) or not CAN_LOAD_JSON or expected == with_huge_numbers_as_text(values)


def test_a_folder_has_splits_and_says_which_files_it_leaves_out(tmp_path):
    for name, rows in {"train-1": ROWS[:1], "train-2": ROWS[1:], "test": ROWS[:1], "extra": ROWS}.items():
        (tmp_path / f"{name}.jsonl").write_text(jsonl(rows))
    assert read(tmp_path) == {"train": ROWS, "test": ROWS[:1]}
    assert read(tmp_path, splits=["train"], limit=2) == read(tmp_path / "train-*.jsonl", limit=2) == {"train": ROWS[:2]}
    assert "such as extra.jsonl" in find_source([str(tmp_path)]).notes[0]
    with pytest.raises(HCCError, match=r"no split 'dev'. Choose from: train, test"):
        read(tmp_path, splits=["dev"])


def test_a_saved_dataset(tmp_path):
    ds = Dataset.from_list(ROWS)
    DatasetDict(cot=ds.select([2, 0]), tir=ds).save_to_disk(tmp_path / "both", num_shards={"cot": 1, "tir": 2})
    assert read(tmp_path / "both") == {"cot": [ROWS[2], ROWS[0]], "tir": ROWS}
    assert read(tmp_path / "both/tir") == {"train": ROWS}


@pytest.mark.parametrize(("name", "message"), [("absent.jsonl", "no file or folder"), (".", "cannot be opened")])
def test_a_source_that_is_not_there(tmp_path, name, message):
    with pytest.raises(HCCError, match=message):
        read(tmp_path / name)
