"""What earlier versions wrote still opens, and still gives the numbers that it gave then.

`stored/cleaned-N` is an output folder in format N, with a cutter in format N. `stored/numbers.safetensors` holds what
version 0.2.0 computed for `stored/traces.jsonl`. Never write these files again: a failure here means that users' saved
cutters have shifted.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from corpora import read
from datasets import load_dataset
from safetensors.numpy import load_file

from hcc_datasets import HCCCutter
from hcc_datasets.traces.cues import compute_cues
from hcc_datasets.traces.trace import parse_trace

STORED = Path(__file__).parent / "stored"
TRACES = read(STORED / "traces.jsonl")
NUMBERS = load_file(STORED / "numbers.safetensors")


def test_the_features_that_saved_cutters_name_keep_their_values():
    names = json.loads((STORED / "cleaned-2/cutter/config.json").read_text())["cues"]
    found = np.concatenate([compute_cues(parse_trace(**row), names) for row in TRACES])
    assert len(names) == 70
    np.testing.assert_allclose(found, NUMBERS["features"], atol=1e-6)


@pytest.mark.parametrize("version", [1, 2])
def test_a_saved_cutter_keeps_its_probabilities(version):
    cutter = HCCCutter(STORED / f"cleaned-{version}/cutter", dtype="float32")
    found = cutter({name: [row[name] for row in TRACES] for name in TRACES[0]})["hcc_cut_probs"]
    np.testing.assert_allclose(np.concatenate(found), NUMBERS[f"cutter-{version}"], atol=1e-4)


@pytest.fixture
def old(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    return load_dataset(str(tmp_path / "cleaned-1"), split="train").to_list()


def test_its_cutter_cuts_as_it_did_at_the_risk_that_its_few_rows_allow(old, tmp_path):
    cutter, rows = HCCCutter(tmp_path / "cleaned-1/cutter", dtype="float32"), read(tmp_path / "source.jsonl")
    cut = cutter({name: [row[name] for row in rows] for name in rows[0]})
    assert cutter.risk == 0.05
    assert cut["hcc_response"] == [row["response"] for row in old] != [row["response"] for row in rows]


@pytest.mark.parametrize("name", [None, "fast"])
@pytest.mark.slow
def test_its_probabilities_are_reused_and_its_cutter_is_not_taken_for_todays(old, hcc, tmp_path, name):
    path = tmp_path / "cleaned-1/manifest.json"
    manifest = json.loads(path.read_text())
    manifest["cutter"]["name"] = name
    path.write_text(json.dumps(manifest))
    hcc("clean", "source.jsonl", "--output", "again", "--reuse", "cleaned-1")
    assert load_dataset("again", split="train").to_list() == old
    assert "--cutter ./cutter" in (tmp_path / "again/README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("version", "source", "options"),
    [(1, "source.jsonl", ["--dtype", "float32", "--shard-size", 2]), (2, "traces.jsonl", ["--shard-size", 3])],
)
@pytest.mark.slow
def test_a_stopped_run_is_finished(old, hcc, tmp_path, version, source, options):
    folder = tmp_path / f"cleaned-{version}"
    rows = load_dataset(str(folder), split="train").to_list()
    (folder / "data/train-00001-of-00002.parquet").unlink()
    hcc("clean", source, "--output", folder, "--cutter", folder / "cutter", *options)
    assert load_dataset(str(folder), split="train").to_list() == rows
    records = load_dataset(str(folder), "records", split="train")
    assert (len(records["given"]), records["risk_groups"][:]) == (len(rows), [[]] * len(rows))
    assert json.loads((folder / "manifest.json").read_text())["hcc_format_version"] == 4


def test_a_folder_in_format_2_is_cut_again_from_its_probabilities(old, hcc, tmp_path):
    hcc("clean", "traces.jsonl", "--output", "again", "--reuse", "cleaned-2")
    before, after = (load_dataset(name, "records", split="train") for name in ("cleaned-2", "again"))
    assert [row[0]["cut_probs"] for row in after["traces"]] == [row[0]["cut_probs"] for row in before["traces"]]
    assert "--cutter ./cutter" in (tmp_path / "again/README.md").read_text(encoding="utf-8")
