import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel

from hcc_datasets import HCCCutter, HCCModel, hcc_cut
from hcc_datasets.columns import loading

pytestmark = pytest.mark.slow

WITHOUT_THE_PACKAGE = """
import sys
sys.modules["hcc_datasets"] = sys.modules["datasets"] = None
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel
model = AutoModel.from_pretrained("cutter", trust_remote_code=True)
assert type(model).__module__.startswith("transformers_modules")
inputs = model.encode(["What is 2 + 3?"], [["It is 5.", " Wait.", " Yes."]])
save_file({"logits": model(**inputs, **load_file("cues.safetensors")).logits.detach()}, "logits.safetensors")
"""


@pytest.fixture
def saved(make_tiny_model, tmp_path):
    make_tiny_model().save_pretrained(tmp_path / "cutter")
    return tmp_path / "cutter"


def test_the_shipped_cutter_gives_the_same_logits_without_the_package(tmp_path):
    model = HCCCutter().model
    cues = torch.rand(1, 3, len(model.config.cues))
    expected = model(**model.encode(["What is 2 + 3?"], [["It is 5.", " Wait.", " Yes."]]), cues=cues).logits
    model.save_pretrained(tmp_path / "cutter")
    save_file({"cues": cues}, tmp_path / "cues.safetensors")
    environment = {**os.environ, "HF_MODULES_CACHE": str(tmp_path / "modules")}
    subprocess.run([sys.executable, "-c", WITHOUT_THE_PACKAGE], cwd=tmp_path, env=environment, check=True, timeout=300)
    torch.testing.assert_close(load_file(tmp_path / "logits.safetensors")["logits"], expected)
    # Saved after the backbone was used, and still the head alone.
    assert (tmp_path / "cutter/model.safetensors").stat().st_size < 10_000_000
    assert load_file(tmp_path / "cutter/model.safetensors").keys() == hcc_cut.model.state_dict().keys()


def test_auto_model_needs_no_trust_flag_once_the_package_is_imported(make_tiny_model, saved):
    model = AutoModel.from_pretrained(saved, attn_implementation="sdpa")
    assert type(model) is HCCModel
    assert loading.digest(model) == loading.digest(make_tiny_model())


def test_a_hub_name_is_fetched_without_its_code(saved, tmp_path, monkeypatch):
    snapshot = tmp_path / "0123abcd"
    snapshot.mkdir()

    def download(name, revision, allow_patterns):
        assert (name, revision) in {("org/cutter", "v1"), ("org/cutter", snapshot.name)}
        for file in allow_patterns:
            shutil.copy(saved / file, snapshot)
        return str(snapshot)

    monkeypatch.setattr(loading, "snapshot_download", download)
    assert loading.digest(HCCCutter("org/cutter", revision="v1").model) == loading.digest(HCCCutter(saved).model)
    assert not list(snapshot.glob("*.py"))


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def drop_a_weight(folder):
    weights = {name: value.clone() for name, value in load_file(folder / "model.safetensors").items()}
    del weights["start_state"]
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "config.json").unlink(), "is not a cutter.*hcc train"),
        (lambda folder: (folder / "config.json").write_text("{"), "is not a cutter"),
        (lambda folder: edit_config(folder, model_type="llama"), "not a cutter but a llama model"),
        (lambda folder: edit_config(folder, format_version=99), "format 99.*Upgrade"),
        (lambda folder: edit_config(folder, hidden_size=12), "of another shape"),
        (lambda folder: (folder / "model.safetensors").unlink(), "model.safetensors is missing"),
        (lambda folder: (folder / "model.safetensors").write_text("version https://git-lfs"), "damaged"),
        (drop_a_weight, "missing.*such as start_state"),
        (shutil.rmtree, "is no folder here"),
    ],
)
def test_a_broken_cutter_is_refused_with_its_cause(saved, damage, message):
    damage(saved)
    with pytest.raises(OSError, match=message):
        HCCCutter(saved)


def test_a_backbone_that_cannot_be_downloaded(make_tiny_model, samples, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    cutter = HCCCutter(make_tiny_model(backbone="org/absent"))
    with pytest.raises(OSError, match=r"backbone 'org/absent' could not be loaded.*hf download org/absent"):
        cutter({key: [value] for key, value in samples[0].items()})
