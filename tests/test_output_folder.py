"""An output folder is checked and not trusted, and exit status 0 means that it opens as the right corpus."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from corpora import QUESTION, WHOLE, jsonl, numbered, think
from datasets import load_dataset

from hcc_datasets import Cleaner
from hcc_datasets.corpus.shards import Worker
from hcc_datasets.sources import column_types, storable

pytestmark = pytest.mark.slow

ROWS = numbered(6)
ROWS[4]["response"] = think(f"The hint says 42. {WHOLE}")
COMMAND = ["clean", "in.jsonl", "--output", "out", "--shard-size", "2", "--answer-first", "drop"]


@pytest.fixture(autouse=True)
def _source(tmp_path):
    (tmp_path / "in.jsonl").write_text(jsonl(ROWS))


def contents(folder):
    files = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_a_folder_of_the_same_name_is_not_taken_for_an_earlier_one(hcc, tmp_path):
    for rows in (ROWS[:2], ROWS[2:4]):
        shutil.rmtree("out", ignore_errors=True)
        (tmp_path / "in.jsonl").write_text(jsonl(rows))
        hcc(*COMMAND)
        assert load_dataset("out", split="train")["id"][:] == [row["id"] for row in rows]


def test_whatever_is_damaged_or_deleted_is_restored(hcc, tmp_path):
    hcc(*COMMAND)
    out = tmp_path / "out"
    (out / "README.md").write_text((out / "README.md").read_text() + "My own words.\n")
    whole = contents(out)
    truncated, flipped, _ = sorted(out.glob("data/*"))
    os.truncate(truncated, 100)
    flipped.write_bytes(flipped.read_bytes()[:50] + b"???" + flipped.read_bytes()[53:])
    for name in ("dropped", "cutter"):
        shutil.rmtree(out / name)
    assert "3 shards, such as train-00000-of-00003.parquet, were damaged" in hcc(*COMMAND)
    assert contents(out) == whole
    for name in ("README.md", "lengths.png", "cutter/model.safetensors"):
        (out / name).unlink()
    assert "3 of 3 shards are done" in hcc(*COMMAND)
    assert contents(out) == {**whole, "README.md": whole["README.md"].removesuffix(b"My own words.\n")}


def test_a_stray_copy_of_a_shard_is_named(hcc, tmp_path):
    hcc(*COMMAND)
    shutil.copy(min(tmp_path.glob("out/data/*")), tmp_path / "out/data/train-00000-of-00003 copy.parquet")
    with pytest.raises(SystemExit, match=r"copy\.parquet is no shard of this run"):
        hcc(*COMMAND)


def test_a_run_that_is_killed_after_any_change_to_the_folder_ends_the_same(hcc, tmp_path, monkeypatch):
    out, moments = tmp_path / "out", {}

    def copying_the_folder(change):
        def changed(path, *arguments, **options):
            result = change(path, *arguments, **options)
            if out.exists() and (state := tuple(sorted(contents(out).items()))) not in moments:
                moments[state] = shutil.copytree(out, tmp_path / f"moment-{len(moments)}")
            return result

        return changed

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, copying_the_folder(getattr(Path, name)))
        hcc(*COMMAND)
    whole, rows = contents(out), load_dataset("out", split="train").to_list()
    assert len(moments) > 10
    for moment in moments.values():
        shutil.rmtree(out)
        moment.rename(out)
        if list(out.glob("data/*")):
            with suppress(FileNotFoundError):
                assert load_dataset("out", split="train").to_list() == rows
        hcc(*COMMAND)
        assert contents(out) == whole
        assert not list(out.rglob("*.partial"))


def test_a_source_that_is_rewritten_during_the_run(hcc, tmp_path, monkeypatch):
    source, clean = tmp_path / "in.jsonl", Cleaner.clean
    source.write_text(jsonl(numbered(260)))
    before = source.stat()

    def rewrite_then_clean(*arguments):
        source.write_text(source.read_text().replace("baker", "maker"))
        os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
        return clean(*arguments)

    monkeypatch.setattr(Cleaner, "clean", rewrite_then_clean)
    with pytest.raises(SystemExit, match="has changed while it was being read"):
        hcc("clean", "in.jsonl", "--output", "out", "--only", "id=0")
    assert (tmp_path / "out/UNFINISHED").exists()


def test_two_copies_of_one_command_share_the_folder(tmp_path):
    (tmp_path / "in.jsonl").write_text(jsonl(numbered(120)))
    runs = [subprocess.Popen([sys.executable, "-m", "hcc_datasets", *COMMAND], cwd=tmp_path) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    assert load_dataset(str(tmp_path / "out"), "records", split="train")["row"][:] == list(range(120))


@pytest.mark.parametrize(
    ("more", "expected"),
    [({"SLURM_STEP_ID": "0"}, (2, 4, 1)), ({}, (0, 1, 0)), ({"SLURM_STEP_ID": "0", "SLURM_PTY_PORT": "1"}, (0, 1, 0))],
    ids=["srun", "a batch script", "an interactive shell"],
)
def test_slurm_tasks_are_ranks(monkeypatch, more, expected):
    slurm = {"SLURM_JOB_ID": "9", "SLURM_PROCID": "2", "SLURM_NTASKS": "4", "SLURM_LOCALID": "1", **more}
    for name, value in slurm.items():
        monkeypatch.setenv(name, value)
    assert Worker.of(None, None) == Worker(*expected)


def test_the_deepest_rows_and_the_largest_numbers_can_be_read_back(hcc, tmp_path):
    deep = json.loads("[" * 32 + "1" + "]" * 32)
    (tmp_path / "in.jsonl").write_text(
        jsonl({**ROWS[0], "deep": deep, "meta": meta} for meta in ({"a": 1}, {"b": 2**70}))
    )
    assert "more than 64 bits" in hcc("clean", "in.jsonl", "--output", "out")
    assert [(row["deep"], row["meta"]) for row in load_dataset("out", split="train")][1] == (deep, {"b": str(2**70)})


def test_a_version_of_datasets_without_json_columns_gets_an_output_that_it_opens(hcc, tmp_path, monkeypatch):
    for module in (column_types, storable):
        monkeypatch.setattr(module, "CAN_LOAD_JSON", False)
    (tmp_path / "in.jsonl").write_text(jsonl({**ROWS[0], "meta": meta} for meta in ({"a": 1}, {"b": "025"})))
    hcc("clean", "in.jsonl", "--output", "out")
    assert load_dataset("out", split="train")["meta"][:] == [{"a": 1, "b": None}, {"a": None, "b": "025"}]
    (tmp_path / "in.jsonl").write_text(jsonl({**ROWS[0], "meta": meta} for meta in ({"a": 1}, [2])))
    with pytest.raises(SystemExit, match="'meta' differ in shape"):
        hcc("clean", "in.jsonl", "--output", "other")


def test_an_output_that_load_dataset_would_misread_is_refused(hcc):
    with pytest.raises(SystemExit, match="load_dataset could not open"):
        hcc("clean", "in.jsonl", "--output", "out[v2]")


@pytest.mark.parametrize("command", ["clean", "audit"])
def test_a_run_that_could_read_no_row_fails(hcc, tmp_path, command):
    (tmp_path / "in.jsonl").write_text(jsonl([{"question": QUESTION, "response": 7, "text": "Hm."}] * 2))
    with pytest.raises(SystemExit, match=r"No row could be read \(2 not_text\).*--response-column"):
        hcc(command, "in.jsonl", "--output", "out")
    assert "traces in text" in hcc(command, "in.jsonl", "--output", "out", "--response-column", "text")
