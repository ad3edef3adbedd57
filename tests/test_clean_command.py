"""`hcc clean`: its folder, stopping and going on, and more than one process."""

import errno
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from corpora import CORPORA, KEPT, WHOLE, jsonl, numbered, refuse_to_predict
from datasets import ClassLabel, Dataset, DatasetDict, load_dataset
from huggingface_hub.constants import HF_HOME

from hcc_datasets import Cleaner, HCCCutter, clean_dataset, hcc_cut
from hcc_datasets.columns.workers import usable_cores

pytestmark = pytest.mark.slow

ROWS = numbered(23)
# The third shard's rows are in place by then, but not its records.
KILLED_IN_THE_THIRD_SHARD = """
import os, signal, sys
from hcc_datasets import cli

def kill(event, arguments):
    if event == "os.rename" and "records/train-00002" in str(arguments[1]):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill)
cli.main()
"""


@pytest.fixture
def command(tmp_path, tiny_cutter):
    (tmp_path / "in.jsonl").write_text(jsonl(ROWS))
    return ["clean", "in.jsonl", "--output", "out", "--cutter", str(tiny_cutter), "--shard-size", "5"]


@pytest.fixture(scope="module")
def expected(tiny_cutter):
    rows = clean_dataset(Dataset.from_list(ROWS), tiny_cutter).to_list()
    assert rows != ROWS
    return rows


def loaded(folder, config=None):
    return load_dataset(str(folder), config, split="train").to_list()


@pytest.mark.parametrize("name", CORPORA)
def test_every_layout_with_no_flags(hcc, tmp_path, name):
    (tmp_path / "in.jsonl").write_text(jsonl([CORPORA[name].make(WHOLE)]))
    assert "1 rows: 1 cut" in hcc("clean", "in.jsonl", "--output", "out")
    assert list(load_dataset("out", split="train")) == [CORPORA[name].make(KEPT)]


def test_the_output_its_records_and_its_summary(hcc, command, expected, tmp_path):
    said = hcc(*command)
    records = loaded("out", "records")
    assert loaded("out") == expected
    assert [record["row"] for record in records] == list(range(23))
    for source, result, record in zip(ROWS, expected, records, strict=True):
        [span] = record["traces"][0]["deleted"]
        assert source["response"][: span["start"]] + source["response"][span["end"] :] == result["response"]
    assert "Found 23 rows in train, with traces in response; questions in question; gold answers in gold." in said
    assert f"23 cut. Removed {sum(record['removed_tokens'] for record in records):,} of" in said
    manifest = (tmp_path / "out/manifest.json").read_text()
    assert json.loads(manifest)["hcc_format_version"] == 4
    assert str(tmp_path.parent) not in manifest + (tmp_path / "out/README.md").read_text()


def test_splits_and_types_are_the_sources(hcc, tiny_cutter, expected):
    ds = Dataset.from_list(ROWS).cast_column("id", ClassLabel(num_classes=23))
    DatasetDict(cot=ds, tir=ds.select([3])).save_to_disk("saved")
    hcc("clean", "saved", "--output", "out", "--cutter", tiny_cutter, "--limit", 4)
    result = load_dataset("out")
    assert {split: part.to_list() for split, part in result.items()} == {"cot": expected[:4], "tir": expected[3:4]}
    assert result["cot"].features == ds.features


def test_a_killed_run_goes_on_and_ends_with_the_same_corpus(hcc, command, tmp_path, tiny_cutter):
    rows = numbered(40)
    (tmp_path / "in.jsonl").write_text(jsonl(rows))
    process = subprocess.run([sys.executable, "-c", KILLED_IN_THE_THIRD_SHARD, *command], check=False, timeout=300)
    assert process.returncode == -signal.SIGKILL
    with pytest.raises(FileNotFoundError, match="UNFINISHED"):
        load_dataset("out")
    with pytest.raises(SystemExit, match="has not finished"):
        hcc("clean", "out", "--output", "again")
    assert len(list(tmp_path.glob("out/data/*.parquet"))) == 3
    done = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/[!.]*/train-0000[01]-*.parquet")}
    assert len(done) == 4
    assert "2 of 8 shards are done already" in hcc(*command)
    assert done == {path: path.stat().st_mtime_ns for path in done}
    assert loaded("out") == clean_dataset(Dataset.from_list(rows), tiny_cutter).to_list()
    assert not list(tmp_path.glob("out/**/.*.partial"))


def test_a_full_disk_is_named_and_the_run_goes_on(hcc, command, expected, monkeypatch):
    write = pq.ParquetWriter.write_table

    def write_until_full(self, table):
        if len(list(Path("out/data").glob("*.parquet"))) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(self, table)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=r"no room.*same command again"):  # noqa: PT012
        patch.setattr(pq.ParquetWriter, "write_table", write_until_full)
        hcc(*command)
    assert "2 of 5 shards" in hcc(*command)
    assert loaded("out") == expected


def test_a_finished_run_is_not_repeated_and_keeps_an_edited_card(hcc, command, tmp_path, monkeypatch):
    hcc(*command)
    card = (tmp_path / "out/README.md").read_text() + "My own words.\n"
    (tmp_path / "out/README.md").write_text(card)
    monkeypatch.setattr(HCCCutter, "predict", refuse_to_predict)
    assert "23 cut" in hcc(*command)
    assert (tmp_path / "out/README.md").read_text() == card


def test_other_settings_or_another_source_are_refused(hcc, command, tmp_path):
    hcc(*command)
    for change, message in [(["--risk", 0.1], "--risk 0.03 and not 0.1"), (["--shard-size", 7], "--shard-size 5")]:
        with pytest.raises(SystemExit, match=message):
            hcc(*command, *change)
    with pytest.raises(SystemExit, match="another cutter"):
        hcc("clean", "in.jsonl", "--output", "out", "--shard-size", 5)
    (tmp_path / "in.jsonl").write_text(jsonl(ROWS[::-1]))
    with pytest.raises(SystemExit, match="another source"):
        hcc(*command)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in.jsonl", "--output", "."], "overlaps the source"),
        (["in.jsonl", "--output", "in.jsonl"], "overlaps the source"),
        (["corpus", "--output", "corpus/cleaned"], "overlaps the source"),
        (["in.jsonl", "--output", "corpus"], "holds other files"),
        (["absent.jsonl", "--output", "out"], "no file or folder"),
        (["in.jsonl", "--output", "out", "--only", "math"], "COLUMN=VALUE"),
        (["in.jsonl", "--output", "out", "--rank", 2, "--world-size", 2], "ranks from 0"),
        (["in.jsonl", "--output", "out", "--private"], "--push-to-hub"),
        (["in.jsonl", "--output", "out", "--reuse", "corpus"], "not an output of"),
        (["in.jsonl", "--output", "out", "--tokenizer", "corpus"], "tokenizer 'corpus' could not be loaded"),
    ],
)
def test_refusals_come_before_anything_is_written(hcc, command, tmp_path, arguments, message):
    (tmp_path / "corpus").mkdir()
    shutil.copy("in.jsonl", "corpus/train.jsonl")
    with pytest.raises(SystemExit, match=message):
        hcc("clean", *arguments)
    assert not (tmp_path / "out").exists()


def test_a_folder_of_a_later_format_is_refused(hcc, command, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/manifest.json").write_text('{"hcc_format_version": 99}')
    with pytest.raises(SystemExit, match=r"format 99.*Upgrade"):
        hcc(*command)


def test_another_risk_needs_no_model_pass(hcc, command, expected, tiny_cutter, monkeypatch):
    bold = clean_dataset(Dataset.from_list(ROWS), tiny_cutter, risk=0.9).to_list()
    hcc(*command)
    monkeypatch.setattr(HCCCutter, "predict", refuse_to_predict)
    hcc("clean", "in.jsonl", "--output", "bold", "--reuse", "out", "--risk", 0.9)
    assert loaded("bold") == bold != expected


def test_ranks_share_the_shards_and_the_last_one_finishes(hcc, command, expected):
    for rank in (2, 0):
        assert f"Rank {rank} of 3 is done" in hcc(*command, "--rank", rank, "--world-size", 3)
    assert "23 cut" in hcc(*command, "--rank", 1, "--world-size", 3)
    assert loaded("out") == expected


def test_two_processes_under_accelerate_give_the_result_of_one(command, expected, tmp_path):
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    launch += ["--main_process_port", "0", "-m", "hcc_datasets"]
    said = subprocess.check_output([*launch, *command], cwd=tmp_path, text=True, timeout=300)
    assert (said.count("of 2 is done"), said.count("23 cut")) == (1, 1)
    assert loaded(tmp_path / "out") == expected


def test_ray_data_gives_the_result_of_one_process(expected, tiny_cutter, samples, monkeypatch, tmp_path):
    # Without a cluster config in its home, Ray asks cloud metadata servers where it runs, even with its statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0")
    on_loopback = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    for name, value in {"HF_HOME": HF_HOME, "HOME": str(tmp_path), "RAY_worker_niceness": "0", **on_loopback}.items():
        monkeypatch.setenv(name, value)
    import ray

    ray.init(num_cpus=2, include_dashboard=False, object_store_memory=200_000_000)
    try:
        assert ray.get(ray.remote(usable_cores).remote()) == 1
        ray.data.DataContext.get_current().execution_options.preserve_order = True
        source = ray.data.from_items(ROWS, override_num_blocks=3)
        actors = {"fn_constructor_args": [str(tiny_cutter)], "compute": ray.data.ActorPoolStrategy(size=1)}
        assert source.map_batches(Cleaner, batch_format="pyarrow", batch_size=5, **actors).take_all() == expected
        rows = ray.data.from_items(samples).map_batches(hcc_cut, batch_size=2).take_all()
        direct = Dataset.from_list(samples).map(hcc_cut, batched=True)
        for name in ("question", "hcc_response", "hcc_status"):
            assert [row[name] for row in rows] == direct[name][:]
    finally:
        ray.shutdown()
