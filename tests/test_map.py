"""`hcc_cut` as users call it, with the shipped cutter where the result matters."""

import json
import math
import pickle
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from datasets import Dataset, DatasetDict, Features, load_dataset
from datasets.fingerprint import Hasher

import hcc_datasets
from hcc_datasets import HCCCutter, HCCError, hcc_cut, segment
from hcc_datasets.columns import cutter as cutter_module
from hcc_datasets.columns import workers
from hcc_datasets.model.backbone import Backbone
from hcc_datasets.traces.first_check import end_of_first_check
from hcc_datasets.traces.trace import parse_trace


@pytest.fixture(scope="module")
def ds(samples):
    return Dataset.from_list(samples)


@pytest.fixture(scope="module")
def cut(ds):
    return ds.map(hcc_cut, batched=True)


def test_the_shipped_cutter_keeps_the_derivation_and_drops_the_checks(cut):
    assert list(cut["hcc_status"]) == ["cut", "cut", "cut", "unclosed"]
    bakery, counting, untagged, unclosed = cut["hcc_response"]
    assert "14 * 3 = 42" in bakery
    assert "Alternatively" not in bakery
    assert "25 + 16 - 8 = 33" in counting, "the repair of the first, wrong count is needed"
    assert "Could the question mean" not in counting
    assert "the value is 7/10" in untagged
    assert "Just to be safe" not in untagged
    assert untagged.endswith("**Final Answer**\n\\boxed{\\dfrac{7}{10}}")
    assert unclosed == cut[3]["response"]


def test_a_given_answer_is_no_conclusion(samples):
    response = samples[0]["response"].replace("First I need", "A friend said that she earns 42 dollars. First I need")
    assert "14 * 3 = 42" in hcc_cut({"question": [samples[0]["question"]], "response": [response]})["hcc_response"][0]


def test_the_columns_agree_with_each_other(ds, cut, tokenizer):
    assert cut.select_columns(ds.column_names).to_list() == ds.to_list()
    for row in cut.map(segment, batched=True).select(range(3)):
        last = row["hcc_sentence_ends"].index(row["hcc_cut_end"])
        assert len(row["hcc_cut_probs"]) == len(row["hcc_sentence_ends"])
        assert sum(row["hcc_cut_probs"]) == pytest.approx(1, abs=1e-5)
        assert row["hcc_confidence"] == pytest.approx(sum(row["hcc_cut_probs"][: last + 1]), abs=1e-5)
        saved = len(tokenizer.encode(row["response"])) - len(tokenizer.encode(row["hcc_response"]))
        assert row["hcc_removed_tokens"] == pytest.approx(saved, abs=1)


def test_batch_size_precision_and_line_ends_do_not_move_the_cut(ds, cut):
    assert ds.map(hcc_cut, batched=True, batch_size=1)["hcc_cut_end"][:] == cut["hcc_cut_end"][:]
    assert ds.map(HCCCutter(dtype="float32"), batched=True)["hcc_cut_end"][:] == cut["hcc_cut_end"][:]
    windows = ds.map(lambda row: {"response": row["response"].replace("\n", "\r\n")}).map(hcc_cut, batched=True)
    assert [text.replace("\r\n", "\n") for text in windows["hcc_response"]] == cut["hcc_response"][:]


def test_a_first_batch_of_bad_rows_fixes_the_right_types(samples):
    rows = [{"question": "Q", "response": None}, {"question": "Q", "response": ""}, samples[0]]
    result = Dataset.from_list(rows).map(hcc_cut, batched=True, batch_size=1, writer_batch_size=1)
    assert result["hcc_status"][:] == ["missing", "empty", "cut"]
    assert all(result.features[name] == kind for name, kind in hcc_cut.features.items())
    row = result[0]
    assert (row["response"], row["hcc_response"], row["hcc_cut_end"], row["hcc_cut_probs"]) == (None, "", -1, [])
    assert math.isnan(row["hcc_confidence"])


def test_rows_that_are_left_alone_need_no_backbone(make_tiny_model):
    cutter = HCCCutter(make_tiny_model(backbone="/absent/backbone"))
    huge = "x. " * 1_000_000
    result = cutter({"question": ["Q", "Q"], "response": [huge, 7]})
    assert (result["hcc_status"], result["hcc_response"]) == (["too_long", "not_text"], [huge, ""])


def test_dataset_dict_streaming_rank_and_numpy_format(ds, cut):
    expected = cut["hcc_response"][:]
    assert DatasetDict(a=ds, b=ds.select([1])).map(hcc_cut, batched=True)["b"]["hcc_response"][:] == expected[1:2]
    assert ds.map(hcc_cut, batched=True, with_indices=True, with_rank=True)["hcc_response"][:] == expected
    assert ds.with_format("numpy").map(hcc_cut, batched=True).with_format(None)["hcc_response"][:] == expected
    stream = ds.to_iterable_dataset()
    assert [row["hcc_response"] for row in stream.map(hcc_cut, batched=True)] == expected
    typed = stream.map(hcc_cut, batched=True, features=Features({**ds.features, **hcc_cut.features}))
    assert [row["hcc_response"] for row in typed] == expected


@pytest.mark.parametrize("streaming", [False, True])
def test_a_chat_file_whose_turns_have_different_keys(samples, cut, tmp_path, streaming):
    question, response = samples[0].values()
    chat = [{"role": "user", "content": question}, {"role": "assistant", "content": response, "name": "teacher"}]
    (tmp_path / "chat.jsonl").write_text(json.dumps({"messages": chat}))
    chats = load_dataset("json", data_files=str(tmp_path / "chat.jsonl"), split="train", streaming=streaming)
    assert [row["hcc_response"] for row in chats.map(hcc_cut, batched=True)] == [cut[0]["hcc_response"]]


def test_a_forgotten_batched_flag(ds):
    with pytest.raises(HCCError, match="batched=True"):
        ds.map(hcc_cut)
    with pytest.raises(HCCError, match="batched=True"):
        next(iter(ds.to_iterable_dataset().map(hcc_cut)))


FORKING = """
import json, sys, torch
from datasets import Dataset
from hcc_datasets import HCCCutter, hcc_cut
ds = Dataset.from_list(json.load(sys.stdin))
torch.set_num_threads(2)
results = [ds.map(hcc_cut, batched=True)]
results.append(ds.map(hcc_cut, batched=True, num_proc=2, with_rank=True))
results.append(ds.map(HCCCutter(hcc_cut.model), batched=True, num_proc=1))
print(json.dumps([result["hcc_cut_end"][:] for result in results]))
"""


@pytest.mark.slow
def test_num_proc_works_after_torch_has_run_in_the_parent(samples, cut):
    output = subprocess.check_output([sys.executable, "-c", FORKING], input=json.dumps(samples), text=True, timeout=300)
    assert json.loads(output) == [cut["hcc_cut_end"][:]] * 3


def test_cuda_in_a_forked_worker_says_what_to_do(monkeypatch):
    monkeypatch.setattr(workers, "is_forked", lambda: True)
    monkeypatch.setattr(torch.cuda, "init", Mock(side_effect=RuntimeError("Cannot re-initialize CUDA")))
    with pytest.raises(HCCError, match="set_start_method"):
        workers.worker_device("cuda", 1)


def test_a_second_identical_map_comes_from_the_cache(ds, tmp_path, monkeypatch):
    ds.save_to_disk(tmp_path / "ds")
    first = Dataset.load_from_disk(tmp_path / "ds").map(hcc_cut, batched=True)
    monkeypatch.setattr(HCCCutter, "predict", lambda *args: pytest.fail("the model ran again"))
    for cutter in (hcc_cut, HCCCutter()):
        assert Dataset.load_from_disk(tmp_path / "ds").map(cutter, batched=True).cache_files == first.cache_files


@pytest.mark.slow
def test_the_fingerprint_is_small_and_the_same_in_another_process(cut):
    code = "from datasets.fingerprint import Hasher; from hcc_datasets import hcc_cut; print(Hasher.hash(hcc_cut))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == Hasher.hash(hcc_cut)
    assert len(pickle.dumps(hcc_cut)) < 1000


def test_other_weights_options_or_version_miss_the_cache(make_tiny_model, tmp_path, monkeypatch):
    model = make_tiny_model()
    model.save_pretrained(tmp_path)
    options = [{}, {"risk": 0.1}, {"decision": "most_likely"}, {"dtype": "float32"}, {"response_column": "trace"}]
    hashes = [Hasher.hash(HCCCutter(tmp_path, **option)) for option in options]
    changed_in_memory = HCCCutter(tmp_path)
    changed_in_memory.model.alpha_geo.data += 1
    hashes.append(Hasher.hash(changed_in_memory))
    model.alpha_ent.data += 1
    model.save_pretrained(tmp_path)
    hashes.append(Hasher.hash(HCCCutter(tmp_path)))
    hashes.append(Hasher.hash(segment))
    monkeypatch.setattr(hcc_datasets, "__version__", "99")
    hashes += [Hasher.hash(HCCCutter(tmp_path)), Hasher.hash(segment)]
    assert len(set(hashes)) == len(hashes)


def test_a_worker_notices_weights_that_were_replaced(make_tiny_model, tmp_path):
    make_tiny_model().save_pretrained(tmp_path)
    sent = pickle.dumps(HCCCutter(tmp_path))
    make_tiny_model(hidden_size=12).save_pretrained(tmp_path)
    with pytest.raises(OSError, match="has changed since it was opened"):
        _ = pickle.loads(sent).model


def test_a_new_risk_needs_no_second_pass(ds, make_tiny_model, monkeypatch):
    model, risks = make_tiny_model(), (0.01, 0.3, 0.9)
    expected = [ds.map(HCCCutter(model, risk=risk), batched=True) for risk in risks]
    monkeypatch.setattr(Backbone, "load", lambda *args: pytest.fail("the backbone was loaded"))
    for risk, direct in zip(risks, expected, strict=True):
        again = expected[0].map(HCCCutter(model, risk=risk).recut, batched=True)
        np.testing.assert_equal(again.to_dict(), direct.to_dict())
    careful, default, bold = (sum(result["hcc_removed_tokens"]) for result in expected)
    assert careful < default < bold


def test_recut_refuses_probabilities_of_another_text(cut):
    with pytest.raises(HCCError, match="has changed since"):
        hcc_cut.recut({**cut[:1], "response": cut[:1]["hcc_response"]})


def test_the_papers_decision_takes_the_likeliest_sentence(ds):
    result = ds.select([0, 1]).map(HCCCutter(decision="most_likely"), batched=True).map(segment, batched=True)
    assert all(row["hcc_cut_end"] == row["hcc_sentence_ends"][np.argmax(row["hcc_cut_probs"])] for row in result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"risk": 5}, "For 5%, give 0.05"),
        ({"risk": math.nan}, "above 0 and below 1"),
        ({"risk": 1e-6}, "too few labelled traces.*Give a risk of"),
        ({"risk": 0.1, "decision": "most_likely"}, "takes no account of risk"),
        ({"decision": "best"}, "'risk' or 'most_likely'"),
        ({"dtype": "int3"}, "float32"),
        ({"device": "cuda:99"}, "no device 'cuda:99'.*cpu"),
        ({"token_budget": 0}, "positive"),
        ({"model": 0.05}, "not a float"),
    ],
)
def test_bad_options_fail_at_once(options, message):
    with pytest.raises(HCCError, match=message):
        HCCCutter(**options)


def test_an_uncalibrated_cutter_promises_no_risk(make_tiny_model):
    with pytest.raises(HCCError, match="not calibrated"):
        HCCCutter(make_tiny_model(calibration=None))


def test_traces_longer_than_the_calibration_set_are_cut_with_a_warning(make_tiny_model, ds):
    cutter = HCCCutter(make_tiny_model(calibration={"curve": [0.5] * 99, "longest_characters": 100}))
    with pytest.warns(UserWarning, match="longer than any"):
        assert cutter(ds[:1])["hcc_status"] == ["cut"]


def test_a_large_batch_is_read_in_small_groups_with_progress_between(make_tiny_model, samples, monkeypatch):
    events, states = [], Backbone.states
    monkeypatch.setattr(Backbone, "states", lambda self, group: events.append(len(group)) or states(self, group))
    monkeypatch.setattr(cutter_module, "tqdm", lambda rows, **_: (events.append("row") or row for row in rows))
    Dataset.from_list(samples[:1] * 60).map(HCCCutter(make_tiny_model(), token_budget=64), batched=True)
    groups = [event for event in events if event != "row"]
    assert (sum(groups), events.count("row")) == (60, 60)
    assert max(groups) <= 5
    # The bar takes a row, the row's group is read, and the bar passes the group's other rows before the next is read.
    assert events == [event for size in groups for event in ["row", size, *["row"] * (size - 1)]]


def test_one_check_can_be_kept(ds, cut):
    checked = ds.map(HCCCutter(keep_check=True), batched=True)
    assert "14 bags of 6 rolls is 84 rolls, which matches.\n</think>" in checked[0]["hcc_response"]
    assert all(
        ours >= plain or ours < 0 for ours, plain in zip(checked["hcc_cut_end"], cut["hcc_cut_end"], strict=True)
    )


@pytest.mark.parametrize(
    ("tail", "last"),
    [
        ("Check: 14 * 3 = 42, which matches. Alternatively, add. Yes.", "which matches."),
        ("Let me verify. 14 * 6 = 84, so the check is correct. Done.", "check is correct."),
        ("Let me verify. Each bag holds 6. That is not correct. Now it works. Done.", "Now it works."),
        ("I am glad. Done.", "It is 42."),
    ],
)
def test_where_the_first_check_ends(tail, last):
    trace = parse_trace("Q", f"<think>It is 42. {tail}</think>\\boxed{{42}}")
    assert trace.pieces()[end_of_first_check(trace, 0)].endswith(last)


def test_a_reply_that_only_points_to_the_answer_leaves_the_box():
    trace = parse_trace("Q", "<think>There are 14 bags. Triple it. She earns \\boxed{42}.</think>The answer is above.")
    assert (trace.answer, trace.answer_block) == ("42", range(2, 3))


def test_the_shipped_cutter_runs_no_backbone_and_is_also_called_fast(ds, cut, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fast").mkdir()
    monkeypatch.setattr(Backbone, "load", None)
    assert ds.map(HCCCutter("fast"), batched=True)["hcc_response"] == cut["hcc_response"]


@pytest.mark.slow
def test_text_workers_change_nothing(samples):
    batch = {name: [row[name] for row in samples] * 3 for name in ("question", "response")}
    alone, shared = (HCCCutter("fast", text_workers=count)(batch)["hcc_cut_probs"] for count in (0, 2))
    assert all((ours == theirs).all() for ours, theirs in zip(alone, shared, strict=True))
