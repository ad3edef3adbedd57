"""Choosing devices and cores, with patched counts. None of this meets a real GPU."""

import os
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from hcc_datasets import HCCError
from hcc_datasets.cli.gpus import keep_to_one_gpu
from hcc_datasets.columns import workers
from hcc_datasets.experiments.evaluation.answering import _in_halves_if_need_be
from hcc_datasets.experiments.students import trl_setup
from hcc_datasets.model.devices import pick_device


@pytest.fixture
def gpus(monkeypatch):
    def have(count, usable=True, mps=False, **variables):
        monkeypatch.setattr(os, "environ", {"PATH": os.environ["PATH"], **variables})
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: usable and count > 0)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)

    return have


@pytest.mark.parametrize(
    ("count", "mps", "rank", "name"),
    [(0, False, 3, "cpu"), (0, True, None, "mps"), (2, True, None, "cuda:0"), (2, False, 3, "cuda:1")],
)
def test_device_choice(gpus, count, mps, rank, name):
    gpus(count, mps=mps)
    assert pick_device(rank) == torch.device(name)


@pytest.mark.parametrize("requested", [None, "cuda"])
def test_each_rank_of_a_launcher_takes_its_own_gpu(gpus, requested):
    gpus(4, LOCAL_RANK="2")
    assert workers.worker_device(requested, None) == torch.device("cuda:2")


def test_a_driver_that_is_too_old_gives_a_warning_and_the_cpu(gpus):
    gpus(1, usable=False)
    with pytest.warns(UserWarning, match="driver is too old"):
        assert workers.worker_device(None, None) == torch.device("cpu")
    with pytest.raises(HCCError, match="driver is too old"):
        workers.worker_device("cuda", None)


@pytest.mark.parametrize(
    ("variables", "device", "visible", "named"),
    [
        ({}, None, "0", None),
        ({}, "cuda:1", "1", "cuda:0"),
        ({"CUDA_VISIBLE_DEVICES": "5,7"}, "cuda:1", "7", "cuda:0"),
        ({"LOCAL_RANK": "1"}, None, None, None),
        ({}, "cuda:9", None, "cuda:9"),
        ({}, "cpu", None, "cpu"),
    ],
)
def test_training_without_a_launcher_sees_one_gpu(gpus, variables, device, visible, named):
    gpus(2, **variables)
    assert (keep_to_one_gpu(device), os.environ.get("CUDA_VISIBLE_DEVICES")) == (named, visible)


@pytest.mark.parametrize("command", ["sft", "grpo", "train", "experiment"])
def test_every_training_command_hides_the_other_gpus_first(hcc, gpus, command):
    pytest.importorskip("trl")
    gpus(2)
    with pytest.raises(SystemExit):
        hcc(command, "./missing.jsonl", "--output", "out", *["--model", "./none"] * (command == "grpo"))
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "0"


def test_a_sharded_model_is_gathered_and_a_missing_one_is_an_error(tmp_path):
    trainer, student = Mock(is_fsdp_enabled=True), SimpleNamespace(folder=None)
    with pytest.raises(HCCError, match="saved no weights"):
        trl_setup.train(trainer, student, tmp_path, ["Q"])
    steps = [(name.rpartition(".")[2], *arguments) for name, arguments, _ in trainer.mock_calls]
    assert steps.index(("set_state_dict_type", "FULL_STATE_DICT")) < steps.index(("save_model", str(tmp_path)))


def test_answering_halves_a_batch_that_does_not_fit():
    answered = []

    def answer(keys):
        if len(keys) > 2 or "!" in keys:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        answered.extend(keys)

    _in_halves_if_need_be(answer, list("abcdefg"))
    assert answered == list("abcdefg")
    with pytest.raises(MemoryError, match="--max-tokens"):
        _in_halves_if_need_be(answer, ["!"])
