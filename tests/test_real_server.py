"""The client against `transformers serve`. The model reasons poorly, which still proves the protocol."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from corpora import jsonl, read

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
PROBLEMS = [{"question": "What is 2 + 3?", "gold": "5"}, {"question": "What is 6 times 7?", "gold": "42"}]


@pytest.fixture(scope="module")
def real_server(tmp_path_factory):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    log = tmp_path_factory.mktemp("server") / "log"
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        MODEL,
        "--dtype",
        "float32",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    environment = {**os.environ, "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file, env=environment) as process:
        try:
            while not _is_listening(port):
                assert process.poll() is None, log.read_text()
                time.sleep(0.2)
            yield ["--server", f"http://127.0.0.1:{port}/v1", "--model", MODEL, "--concurrency", "1"]
        finally:
            process.kill()


def _is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def test_generate(hcc, real_server, tmp_path):
    (tmp_path / "p.jsonl").write_text(jsonl(PROBLEMS))
    arms = ["--arm", "blind", "--arm", "rationalize", "--samples", 1]
    said = hcc("generate", "p.jsonl", "--output", "out", *real_server, *arms, "--max-tokens", 24)
    samples = [json.loads(line) for line in (tmp_path / "out/samples.jsonl").read_text().splitlines()]
    assert len(samples) == 4
    assert all(sample["response"] and sample["truncated"] == (sample["completion_tokens"] == 24) for sample in samples)
    assert "refuses top_k" in said


def test_label(hcc, real_server, tmp_path):
    trace = {"question": "What is 2 + 3?", "response": "<think>2 + 3 = 5. Let me check. Yes.</think>\\boxed{5}"}
    (tmp_path / "t.jsonl").write_text(jsonl([trace]))
    hcc("label", "t.jsonl", "--output", "labels", *real_server, "--max-tokens", 24)
    summary = json.loads((tmp_path / "labels/summary.json").read_text())
    assert summary["rows"] == {"labelled": 1}
    assert summary["prompt_tokens"] > 200
    [label] = read(tmp_path / "labels/labels.jsonl")
    assert label["response"] == trace["response"]
    assert label["response"][: label["earliest_end"]] == "<think>2 + 3 = 5."


def test_eval(hcc, real_server, tmp_path):
    (tmp_path / "p.jsonl").write_text(jsonl(PROBLEMS[:1]))
    hcc("eval", "p.jsonl", "--output", "eval", *real_server, "--max-tokens", 16, "--no-continuation")
    assert 0 < json.loads((tmp_path / "eval/summary.json").read_text())["tokens"]["value"] <= 16
