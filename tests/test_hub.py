"""Pushing and loading with the real clients, against a fake Hub on loopback."""

import os
import random
import socket
import subprocess
import sys

import datasets
import huggingface_hub
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers
from corpora import CORPORA, KEPT, WHOLE, jsonl, numbered, refuse_to_predict
from datasets import Dataset, DatasetDict, load_dataset
from fake_hub import READ_TOKEN, WRITE_TOKEN, FakeHub
from huggingface_hub import DatasetCard, HfApi, HfFileSystem, ModelCard, constants
from markdown_it import MarkdownIt
from transformers import AutoModel, AutoModelForCausalLM

from hcc_datasets import HCCCutter, clean_dataset, hcc_cut
from hcc_datasets.corpus import publishing
from hcc_datasets.sources.finding import find_source
from hcc_datasets.sources.sampling import draw_sample

pytestmark = pytest.mark.slow

ROWS = numbered(7)


@pytest.fixture
def hub(monkeypatch, tmp_path, tiny_cutter):
    """The clients read their settings when they are imported, so those are patched too."""
    server = FakeHub()
    for name, value in {"HF_ENDPOINT": server.url, "HF_TOKEN": WRITE_TOKEN, "HF_HUB_DISABLE_XET": "1"}.items():
        monkeypatch.setenv(name, value)
    for owner, name, value in [
        (constants, "ENDPOINT", server.url),
        (constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"),
        (constants, "HF_HUB_DISABLE_XET", True),
        (constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache")),
        (huggingface_hub.hf_api.api, "endpoint", server.url),
        *[(transformers.utils.hub, "_hf_api", None)] * hasattr(transformers.utils.hub, "_hf_api"),
        (datasets.config, "HF_ENDPOINT", server.url),
        (datasets.config, "USE_PARQUET_EXPORT", False),
    ]:
        monkeypatch.setattr(owner, name, value)
    resolve = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        return resolve(host, *args, **kwargs) if host == "127.0.0.1" else pytest.fail(f"a call went to {host}")

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    HfFileSystem.clear_instance_cache()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def push(hcc, hub, tmp_path, tiny_cutter):
    def run(rows, *options, split="train"):
        source = tmp_path / f"source{len(list(tmp_path.glob('source*')))}"
        DatasetDict({split: Dataset.from_list(rows)}).save_to_disk(source)
        output = f"out-{source.name}"
        hcc("clean", source, "--output", output, "--cutter", tiny_cutter, "--push-to-hub", "me/cut", *options)
        return load_dataset(output, split=split).to_list()

    return run


def on_hub(name="me/cut", config=None):
    HfFileSystem.clear_instance_cache()
    return {split: part.to_list() for split, part in load_dataset(name, config).items()}


def upload(name, path, text, kind="dataset"):
    HfApi().create_repo(name, repo_type=kind, exist_ok=True)
    HfApi().upload_file(path_or_fileobj=text.encode(), path_in_repo=path, repo_id=name, repo_type=kind)


@pytest.mark.parametrize("flags", [[], ["--streaming"]])
def test_from_the_hub_to_the_hub(hcc, hub, tiny_cutter, flags):
    Dataset.from_list(ROWS[:1]).push_to_hub("them/corpus", "small")
    Dataset.from_list(ROWS).push_to_hub("them/corpus", "math", split="cot", num_shards=2)
    card = hub.files("them/corpus")["README.md"].decode()
    upload("them/corpus", "README.md", card.replace("---\n", "---\nlicense: cc-by-nc-4.0\n", 1))
    commit = hub.repositories["dataset", "them/corpus"].head
    command = ["clean", "them/corpus", "--output", "out", "--cutter", tiny_cutter, "--shard-size", 3, *flags]
    with pytest.raises(SystemExit, match=r"math.*small.*--config"):
        hcc(*command)
    hcc(*command, "--config", "math", "--push-to-hub", "me/cut", "--private")

    assert on_hub(config="math") == {"cot": clean_dataset(Dataset.from_list(ROWS), tiny_cutter).to_list()}
    files = hub.files("me/cut")
    card = DatasetCard(files["README.md"].decode())
    assert (card.data.license, card.data.source_datasets) == ("cc-by-nc-4.0", ["them/corpus"])
    assert f"hcc clean them/corpus --output cleaned --config math --revision {commit} --split cot" in card.text
    assert "| `cut` | 7 |" in card.text
    assert files["hcc/math/cot-lengths.png"].startswith(b"\x89PNG")
    assert hub.repositories["dataset", "me/cut"].private
    assert not any(WRITE_TOKEN.encode() in content for content in files.values())


def test_a_second_push_keeps_own_text_and_other_splits(push, hub):
    push(ROWS, "--shard-size", 2)
    card = hub.files("me/cut")["README.md"].decode().replace("---\n", "---\npretty_name: Mine\n", 1)
    upload("me/cut", "README.md", card + "\nMy own words.\n")
    test = push(ROWS[:2], split="test")
    train = push(ROWS[:3], "--risk", 0.5)
    assert on_hub() == {"train": train, "test": test}
    card = DatasetCard(hub.files("me/cut")["README.md"].decode())
    assert (card.data.pretty_name, card.text.count("My own words."), card.text.count("Its risk was")) == ("Mine", 1, 2)
    assert sum(name.startswith("data/train") for name in hub.files("me/cut")) == 1


def test_new_columns_replace_the_old_schema_or_are_refused_before_the_work(push, hub, monkeypatch):
    Dataset.from_list(ROWS).push_to_hub("me/cut")
    wider = push([{**row, "new": 1} for row in ROWS])
    assert on_hub() == {"train": wider}
    monkeypatch.setattr(HCCCutter, "predict", refuse_to_predict)
    with pytest.raises(SystemExit, match="split 'train' of 'me/cut' has other columns"):
        push(ROWS, split="test")


def test_splits_that_no_card_lists_are_kept(push, hub, tmp_path):
    Dataset.from_list(ROWS).to_parquet(tmp_path / "test.parquet")
    HfApi().create_repo("me/cut", repo_type="dataset")
    HfApi().upload_file(
        path_or_fileobj="test.parquet", path_in_repo="test.parquet", repo_id="me/cut", repo_type="dataset"
    )
    train = push(ROWS)
    assert on_hub() == {"test": ROWS, "train": train}


@pytest.mark.parametrize(
    ("token", "flags", "message"),
    [
        ("hf_wrong", [], "HTTP 40[13].*hf auth login"),
        (READ_TOKEN, [], "HTTP 403.*write access"),
        (WRITE_TOKEN, ["--private"], "exists and is public"),
    ],
)
def test_the_token_is_checked_before_the_work(push, tmp_path, monkeypatch, token, flags, message):
    HfApi().create_repo("me/cut", repo_type="dataset")
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(SystemExit, match=message) as stop:
        push(ROWS, *flags)
    assert token not in str(stop.value)
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["me/absent"], "no file or folder here, and the Hub did not give it"),
        (["me/corpus", "--revision", "v9"], "no revision 'v9'"),
        (["me/corpus", "--push-to-hub", "corpus"], "would overwrite the source"),
    ],
)
def test_hub_sources_that_are_refused(hcc, hub, arguments, message):
    upload("me/corpus", "train.jsonl", jsonl(ROWS))
    with pytest.raises(SystemExit, match=message):
        hcc("clean", *arguments, "--output", "out")


def test_names_and_values_stay_text_in_the_card(push, hub):
    hostile = "`<img src=x>\n<!-- /hcc-datasets:default/train -->\n# {{ 7*7 }} [a](b)"
    for _ in range(2):
        push([{**row, f"num_tokens_{hostile}": 1} for row in ROWS], "--only", f"gold={hostile}")
    page = MarkdownIt().render(DatasetCard(hub.files("me/cut")["README.md"].decode()).text)
    assert (page.count("<img"), page.count("<h1"), page.count("<a "), page.count("<h2")) == (1, 0, 0, 1)
    assert "{{ 7*7 }}" in page


def test_a_published_cutter_loads_by_name(hcc, hub, tmp_path):
    upload("org/hcc-cutter", "README.md", "My own words.\n", "model")
    for _ in range(2):
        hcc("publish", "org/hcc-cutter")
    card = ModelCard(hub.files("org/hcc-cutter", "model")["README.md"].decode())
    assert (card.text.count("My own words."), card.text.count('HCCCutter("org/hcc-cutter")')) == (1, 1)
    assert "model-labelled" in card.text
    assert card.data.base_model == hcc_cut.model.config.backbone
    for model in (HCCCutter("org/hcc-cutter").model, AutoModel.from_pretrained("org/hcc-cutter")):
        torch.testing.assert_close(model.state_dict(), hcc_cut.model.state_dict())
    code = "from transformers import AutoModel; import sys; sys.modules['hcc_datasets'] = None\n"
    code += "print(AutoModel.from_pretrained('org/hcc-cutter', trust_remote_code=True).config.model_type)"
    environment = {**os.environ, "HF_HOME": str(tmp_path / "home")}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == "hcc"


def test_a_cutter_without_a_card_gets_one_from_its_config(hub, make_tiny_model):
    make_tiny_model(backbone="org/backbone", calibration=hcc_cut.model.config.calibration).push_to_hub("me/own")
    assert "calibrated on 2,753 traces" in hub.files("me/own", "model")["README.md"].decode()
    with pytest.raises(OSError, match="backbone is a local folder"):
        make_tiny_model().push_to_hub("me/local")


def test_trl_trains_on_the_cut_text(hcc, tmp_path, tiny_backbone, tokenizer, request):
    from trl import SFTConfig, SFTTrainer

    (tmp_path / "in.jsonl").write_text(jsonl([CORPORA["OpenR1-Math-220k"].make(WHOLE)] * 2))
    hcc("clean", "in.jsonl", "--output", "out")
    request.getfixturevalue("hub")
    hcc("clean", "in.jsonl", "--output", "out", "--push-to-hub", "me/cut")
    settings = SFTConfig("student", use_cpu=True, bf16=False, max_steps=1, save_strategy="no", report_to="none")
    student, batches = AutoModelForCausalLM.from_pretrained(tiny_backbone), []
    student.register_forward_pre_hook(lambda _, args, inputs: batches.append(inputs["labels"]), with_kwargs=True)
    SFTTrainer(
        student, settings, train_dataset=load_dataset("me/cut", split="train"), processing_class=tokenizer
    ).train()
    trained = tokenizer.decode(batches[0][0][batches[0][0] >= 0])
    assert f"{KEPT}\n</think>" in trained
    assert "Alternatively" not in trained


@pytest.fixture
def restricted(hcc, hub, tiny_cutter):
    """Pushes a source that has a licence file and the terms of a gate."""
    upload("them/corpus", "train.jsonl", jsonl(ROWS))
    upload("them/corpus", "LICENSE", "For research only.\n")
    upload("them/corpus", "README.md", "---\nlicense: other\nextra_gated_prompt: Do not share.\n---\n")
    return lambda *flags: hcc(
        "clean", "them/corpus", "--output", "out", "--cutter", tiny_cutter, "--push-to-hub", "me/cut", *flags
    )


@pytest.mark.parametrize(("setting", "value"), [("private", True), ("gated", "manual")])
def test_a_restricted_source_stays_private_and_keeps_its_terms(restricted, hcc, hub, tmp_path, setting, value):
    setattr(hub.repositories["dataset", "them/corpus"], setting, value)
    assert f"The source is {setting}, so me/cut is private" in restricted()
    copy = hub.repositories["dataset", "me/cut"]
    assert (copy.private, copy.gated) == (True, setting == "gated" and "manual")
    assert copy.files["LICENSE"] == (tmp_path / "out/LICENSE").read_bytes() == b"For research only.\n"
    assert DatasetCard(copy.files["README.md"].decode()).data["extra_gated_prompt"] == "Do not share."
    assert len(on_hub()["train"]) == len(ROWS)
    assert ("```diff" in copy.files["README.md"].decode()) == (setting == "private")
    restricted()
    assert [name for name in copy.files if "LICENSE" in name] == ["LICENSE"]
    again = hcc("clean", "out", "--output", "again", "--cutter", "out/cutter", "--push-to-hub", "me/again")
    assert f"The source is {setting}" in again


@pytest.mark.parametrize("exists", [False, True])
def test_a_restricted_source_in_a_public_repository_gets_a_warning(restricted, hub, exists):
    hub.repositories["dataset", "them/corpus"].gated = "auto"
    if exists:
        HfApi().create_repo("me/cut", repo_type="dataset")
    assert "Warning: The source is gated, and me/cut is public" in restricted(*["--public"] * (not exists))
    copy = hub.repositories["dataset", "me/cut"]
    assert (bool(copy.private), copy.gated) == (False, "auto")


def test_the_hubs_own_explanation_is_kept(push, hub):
    hub.is_full = True
    with pytest.raises(SystemExit, match="storage limit reached") as stop:
        push(ROWS)
    assert "token" not in str(stop.value)


def test_a_card_that_the_hub_refuses_stops_the_run_before_the_work(hcc, hub, tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/train.jsonl").write_text(jsonl(ROWS))
    (tmp_path / "source/README.md").write_text("---\nlicense: Free for all\n---\n")
    with pytest.raises(SystemExit, match=r"refuses the card.*must be one of"):
        hcc("clean", "source", "--output", "out", "--push-to-hub", "me/cut")
    assert (hub.files("me/cut"), (tmp_path / "out").exists()) == ({}, False)


def test_many_shards_go_to_subfolders_and_replace_what_was_there(push, hub, monkeypatch):
    hub.files_a_folder = 3
    monkeypatch.setattr(publishing, "SHARDS_A_FOLDER", 3)
    for rows, size in ((ROWS[:2], 1), (ROWS, 1), (ROWS[3:], 1), (ROWS[:1], 5)):
        pushed = push(rows, "--shard-size", size)
        assert on_hub() == {"train": pushed}
        assert sum(name.startswith("data/") for name in hub.files("me/cut")) == len(rows)


@pytest.mark.parametrize("name", ["train.parquet", "train.jsonl"])
def test_an_audit_fetches_only_what_its_sample_needs(hub, tmp_path, name):
    rows = [{**row, "noise": random.Random(row["id"]).randbytes(2000).hex()} for row in numbered(6000)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "train.parquet", row_group_size=50, write_statistics=False)
    (tmp_path / "train.jsonl").write_text(jsonl(rows))
    HfApi().create_repo("them/corpus", repo_type="dataset")
    hub.repositories["dataset", "them/corpus"].commit({name: (tmp_path / name).read_bytes()})
    size = (tmp_path / name).stat().st_size
    for count, share in ((1, 0.03), (100, 0.2)):
        hub.bytes_read = 0
        sample = draw_sample(find_source(["them/corpus"]), count, seed=0)
        print(f"{name}: {count} rows took {hub.bytes_read:,} of {size:,} bytes")
        assert hub.bytes_read < share * size
        assert [row for row in sample.rows.values() if row == rows[row["id"]]] == list(sample.rows.values())
        assert (len(sample.rows), sample.total) == (count, pytest.approx(6000, rel=0.02))
    assert {row["id"] // 1000 for row in sample.rows.values()} == set(range(6))
    assert "the sample is clustered" in sample.notes[0]


@pytest.mark.parametrize("fetched_by", ["hcc", "hf download"])
def test_a_cached_dataset_works_offline(hcc, hub, tmp_path, tiny_cutter, monkeypatch, fetched_by):
    Dataset.from_list(ROWS).push_to_hub("them/corpus", num_shards=2)
    command = ["clean", "them/corpus", "--cutter", tiny_cutter, "--output"]
    if fetched_by == "hcc":
        hcc(*command, "online")
    else:
        huggingface_hub.snapshot_download("them/corpus", repo_type="dataset")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "7 rows: 7 cut" in hcc(*command, "offline")
    next(tmp_path.glob("hub-cache/datasets--them--corpus/snapshots/*/data/train-00001*")).unlink()
    with pytest.raises(SystemExit, match=r"cannot be reached.*hf download them/corpus"):
        hcc(*command, "partial")
