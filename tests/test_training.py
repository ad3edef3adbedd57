import json
import random
import sys
from types import SimpleNamespace

import pytest
import torch
from datasets import Dataset

from hcc_datasets import HCCCutter, HCCError
from hcc_datasets.cli import main
from hcc_datasets.labelling.labels import read_labels
from hcc_datasets.model.backbone import Backbone
from hcc_datasets.training import fit as fitting
from hcc_datasets.training.augment import plant_answers
from hcc_datasets.training.cache import StateCache
from hcc_datasets.training.recipes import RECIPES
from hcc_datasets.training.run import make_config
from hcc_datasets.training.splits import read_split
from hcc_datasets.training.tensors import build_items

pytestmark = pytest.mark.slow


def make_rows(count, seed=0):
    rng, rows = random.Random(seed), []
    for index in range(count):
        a, b = rng.randint(10, 99), 1000 * (seed + 1) + index
        kept = f"<think>\nWe add {a} and {b}. " + "Carry on. " * rng.randint(1, 6) + f"So the sum is {a + b}."
        tail = (
            "".join(f" Wait, let me check part {n}." for n in range(rng.randint(2, 6)))
            + f" Yes, \\boxed{{{a + b}}}.\n</think>\n\\boxed{{{a + b}}}"
        )
        rows.append({"question": f"What is {a} + {b}?", "response": kept + tail, "cut_end": len(kept)})
    return rows


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


@pytest.fixture
def hcc(monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["hcc", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code

    return run


def test_a_trained_cutter_learns_the_cut_and_a_second_run_reuses_the_states(hcc, tiny_backbone, tmp_path, monkeypatch):
    labels = write(tmp_path / "labels.jsonl", make_rows(150))
    options = ["--backbone", tiny_backbone, "--layers", 2, "--epochs", 6, "--cache", tmp_path / "cache"]
    assert hcc("train", labels, "--output", tmp_path / "first", *options) == 0
    cutter = HCCCutter(tmp_path / "first", risk=0.3)
    assert cutter.model.config.calibration["rows"] == 30
    new = Dataset.from_list(make_rows(20, seed=1)).map(cutter, batched=True)
    assert sum(row["hcc_cut_end"] == row["cut_end"] for row in new) >= 14

    next((tmp_path / "cache").glob("states-*")).unlink()
    read, states = [], Backbone.states
    monkeypatch.setattr(Backbone, "states", lambda self, group: read.extend(group) or states(self, group))
    assert hcc("train", labels, "--output", tmp_path / "second", *options) == 0
    assert len(read) == 1


def test_the_default_recipe_runs_no_backbone_and_calibrates_on_rows_that_it_has_not_seen(hcc, tmp_path, monkeypatch):
    monkeypatch.setattr(Backbone, "load", None)
    rows = make_rows(120)
    labels = write(tmp_path / "labels.jsonl", [*rows[:80], *({**row, "calibrates": False} for row in rows[80:100])])
    held_out = write(tmp_path / "held-out.jsonl", rows[100:])
    assert hcc("train", labels, "--calibration", held_out, "--output", tmp_path / "cutter", "--epochs", 2) == 0
    cutter = HCCCutter(tmp_path / "cutter")
    calibration = cutter.model.config.calibration
    assert (calibration["rows"], calibration["scored_rows"], len(cutter.model.other_heads)) == (100, 20, 2)
    new = Dataset.from_list(make_rows(20, seed=1)).map(cutter, batched=True)
    assert sum(row["hcc_cut_end"] == row["cut_end"] for row in new) >= 14


def test_no_row_is_judged_by_a_cutter_that_trained_on_its_problem(tmp_path, make_tiny_model, monkeypatch):
    rows = [{**row, "problem_id": index // 2} for index, row in enumerate(make_rows(18))]
    model, recipe = make_tiny_model(state_blackout=1.0, lambda_ent=0.0), RECIPES["default"]
    cache = StateCache(tmp_path, model.config, torch.device("cpu"))
    examples = build_items(read_labels([write(tmp_path / "labels.jsonl", rows)])[0], cache, recipe, 0)

    def fit(config, training, *_, **__):
        return SimpleNamespace(estimate=lambda states, cues: [{each.problem for each in training}] * len(states))

    monkeypatch.setattr(fitting, "fit_cutter", fit)
    trained_on = fitting.cross_fitted_estimates(model.config, examples, recipe, device=cache.device, seed=0)
    assert sorted(trained_on) == list(range(len(examples)))
    assert all(len(seen) == 6 and examples[index].problem not in seen for index, seen in trained_on.items())


def test_the_papers_recipe(hcc, tiny_backbone, tmp_path):
    labels = write(tmp_path / "labels.jsonl", make_rows(10))
    options = ["--recipe", "paper", "--backbone", tiny_backbone, "--epochs", 1, "--cache", tmp_path / "cache"]
    assert hcc("train", labels, "--output", tmp_path / "cutter", *options) == 0
    cutter = HCCCutter(tmp_path / "cutter")
    config = cutter.model.config
    assert (config.backbone_layers, config.window, config.pooling, config.cues) == (None, None, "last", [])
    assert (config.decision, type(config)().backbone) == ("most_likely", "Qwen/Qwen2.5-0.5B-Instruct")
    assert Dataset.from_list(make_rows(1)).map(cutter, batched=True)[0]["hcc_status"] in ("cut", "unchanged")


def test_a_hub_backbone_is_pinned_to_its_commit():
    config = make_config(RECIPES["paper"], backbone=RECIPES["default"].config["backbone"])
    assert (len(config.backbone_revision), config.backbone_width) == (40, 576)


def test_no_problem_is_on_both_sides(tmp_path):
    rows = [{**row, "problem_id": index // 3} for index, row in enumerate(make_rows(60))]
    split = read_split([write(tmp_path / "all.jsonl", rows)])
    assert (len(split.training), len(split.calibration), split.skipped) == (48, 12, {})
    assert not {row.problem for row in split.training} & {row.problem for row in split.calibration}

    held_out = [rows[0], {**rows[9], "problem_id": "the same question under another id"}]
    split = read_split([tmp_path / "all.jsonl"], [write(tmp_path / "held.jsonl", held_out)])
    assert (len(split.training), split.skipped) == (56, {"shares_a_calibration_problem": 4})


def test_a_rough_label_never_calibrates(tmp_path):
    rows = [{**row, "calibrates": index % 2 == 0} for index, row in enumerate(make_rows(60))]
    split = read_split([write(tmp_path / "all.jsonl", rows)])
    assert {row.calibrates for row in split.calibration} == {True}
    assert len(split.training) + len(split.calibration) == 60


def test_a_planted_answer_leaves_the_cut_on_the_same_sentence(tmp_path):
    rows, _ = read_labels([write(tmp_path / "labels.jsonl", make_rows(40))])
    planted = plant_answers(rows, share=0.5, seed=0)
    assert 10 < len(planted) < 30
    assert planted == [*plant_answers(rows[:9], share=0.5, seed=0), *plant_answers(rows[9:], share=0.5, seed=0)]
    for row in planted:
        conclusion = row.trace.sentences[row.last_kept]
        assert conclusion.of(row.trace.response) == f"So the sum is {row.trace.answer}."
        assert row.trace.answer in row.trace.response[: conclusion.start]


def test_a_label_file_as_people_save_it(tmp_path):
    rows = make_rows(3)
    messy = [{"Question": r["question"], "RESPONSE": r["response"], "cut_end": float(r["cut_end"])} for r in rows]
    lines = "\r\n\r\n".join(map(json.dumps, [*messy, {**rows[0], "response": None}]))
    (tmp_path / "messy.jsonl").write_bytes(lines.encode("utf-8-sig"))
    clean, _ = read_labels([write(tmp_path / "clean.jsonl", rows)])
    assert read_labels([tmp_path / "messy.jsonl"]) == (clean, {"missing": 1})


def test_minus_one_keeps_everything(tmp_path):
    [row], _ = read_labels([write(tmp_path / "labels.jsonl", [{**make_rows(1)[0], "cut_end": -1}])])
    assert row.last_kept == len(row.trace.sentences) - 1


ROW = make_rows(1)[0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{broken", "line 2 is not JSON"),
        ("[1]", "line 2 is not a JSON object"),
        (json.dumps({"question": "q"}), "line 2 has no cut_end"),
        (json.dumps({**ROW, "cut_end": 9999}), "cut_end 9999, which is no offset"),
        (json.dumps({**ROW, "cut_end": "40"}), "cut_end '40', which is no offset"),
        (json.dumps({**ROW, "earliest_end": ROW["cut_end"] + 9}), "after cut_end"),
        (json.dumps({**ROW, "format_version": 2}), "label format 2"),
    ],
)
def test_a_bad_label_names_its_line(tmp_path, line, message):
    (tmp_path / "labels.jsonl").write_text(f"{json.dumps(ROW)}\n{line}\n")
    with pytest.raises(HCCError, match=message):
        read_labels([tmp_path / "labels.jsonl"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.jsonl"], "absent.jsonl cannot be read"),
        (["empty.jsonl"], "it is empty"),
        (["labels.jsonl", "--recipe", "best"], "Choose default, backbone or paper"),
        (["labels.jsonl", "--layers", 31], "has 30 layers"),
        (["labels.jsonl", "--backbone", "."], "could not be loaded"),
        (["labels.jsonl", "--calibration", "labels.jsonl"], "none is left to train on"),
        (["labels.jsonl", "--output", "."], "holds other files"),
        (["labels.jsonl", "--output", "labels.jsonl/cutter"], "cannot be written"),
        (["labels.jsonl"], "at least 19 calibration traces"),
    ],
)
def test_the_command_stops_with_one_message(hcc, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "labels.jsonl", make_rows(10))
    write(tmp_path / "empty.jsonl", [])
    assert message in hcc("train", "--output", "cutter", *arguments)
    assert not (tmp_path / "cutter").exists()


def test_fine_tuning_and_recalibrating_an_existing_cutter(hcc, tiny_cutter, tmp_path):
    labels = write(tmp_path / "labels.jsonl", [{**row, "editor": "big"} for row in make_rows(100)])
    common = ["--from", tiny_cutter, "--cache", tmp_path / "cache"]
    assert hcc("train", labels, "--output", tmp_path / "dial", "--recalibrate", *common) == 0
    others = write(tmp_path / "others.jsonl", make_rows(100)[80:])
    assert hcc("train", labels, "--output", tmp_path / "tuned", "--calibration", others, *common) == 0
    old, dial, tuned = (HCCCutter(path).model for path in (tiny_cutter, tmp_path / "dial", tmp_path / "tuned"))
    assert (dial.config.calibration["rows"], tuned.config.calibration["rows"]) == (100, 20)
    assert {(m.config.format_version, m.config.calibration["rule"]) for m in (dial, tuned)} == {(4, "worth_the_risk")}
    assert dial.cut_head.weight.equal(old.cut_head.weight)
    assert 0 < (tuned.cut_head.weight - old.cut_head.weight).abs().max() < 0.05
    assert "fine-tuned from another cutter on 80 traces" in tuned.card
    assert "model-labelled, by `big`" in dial.card


def test_training_on_one_generator_and_testing_on_another(hcc, tiny_backbone, tmp_path):
    rows = [{**row, "Generator": name} for row in make_rows(20) for name in ("qwen", "r1", "other")]
    labels = write(tmp_path / "labels.jsonl", rows)
    split = read_split([labels], train_on=["generator=qwen"], test_on=["generator=r1"])
    parts = [split.training, split.calibration, split.test]
    assert [[row.fields["generator"] for row in part] for part in parts] == [["qwen"] * 8, ["qwen"] * 2, ["r1"] * 10]
    assert len({row.problem for part in parts for row in part}) == 20
    options = ["--recipe", "paper", "--backbone", tiny_backbone, "--epochs", 1, "--cache", tmp_path / "cache"]
    assert hcc("train", labels, "--output", tmp_path / "out", "--test-on", "generator=r1", *options) == 0
    assert "On 10 test traces" in (tmp_path / "out/README.md").read_text()
    assert "No label has generator=r2" in hcc("train", labels, "--output", tmp_path / "no", "--test-on", "generator=r2")
