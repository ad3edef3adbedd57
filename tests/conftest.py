import json
import os
import sys
from pathlib import Path

import datasets
import pytest
import torch
from fake_server import FakeServer
from hypothesis import HealthCheck, settings
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from hcc_datasets import HCCConfig, HCCModel, cli
from hcc_datasets.traces.features import feature_names
from hcc_datasets.training.recipes import RECIPES

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def _own_datasets_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets-cache")


@pytest.fixture(scope="session")
def samples():
    return [json.loads(line) for line in (ROOT / "scripts/samples.jsonl").read_text(encoding="utf-8").splitlines()]


@pytest.fixture(scope="session")
def tokenizer():
    config = RECIPES["default"].config
    return AutoTokenizer.from_pretrained(config["backbone"], revision=config["backbone_revision"])


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory, tokenizer):
    """A folder with a random three-layer Llama and the real tokenizer."""
    folder = tmp_path_factory.mktemp("backbone")
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=len(tokenizer), hidden_size=16, intermediate_size=32, num_hidden_layers=3, num_attention_heads=2
    )
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def make_tiny_model(tiny_backbone):
    """An untrained head, which cuts anywhere: just what the promises have to survive."""

    def make(**overrides):
        torch.manual_seed(0)
        fields = {
            "backbone": str(tiny_backbone),
            "backbone_width": 16,
            "backbone_layers": 2,
            "window": 32,
            "window_overlap": 8,
            "pooling": "mean_last",
            "cues": feature_names(),
            "hidden_size": 8,
            "latent_size": 4,
            "decision": "risk",
            "calibration": {"rule": "worth_the_risk", "curve": [0.35 - index / 300 for index in range(99)]},
        }
        return HCCModel(HCCConfig(**{**fields, **overrides})).eval()

    return make


@pytest.fixture(scope="session")
def tiny_cutter(make_tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cutters") / "tiny"
    make_tiny_model().save_pretrained(folder)
    return folder


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with FakeServer() as fake:
        yield fake
        fake.shutdown()


@pytest.fixture
def hcc(monkeypatch, capsys, tmp_path):
    """Runs the command in `tmp_path` and returns what it printed. An error is a SystemExit with its message."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["hcc", *map(str, arguments)])
        capsys.readouterr()
        try:
            cli.main()
        except SystemExit as stop:
            if stop.code:
                raise
        return capsys.readouterr().out

    return run
