"""How much of a model's reasoning follows its conclusion: in `hcc eval`, `hcc compare` and `evaluate`."""

import json

import pytest
from corpora import KEPT, QUESTION, WHOLE, jsonl, read, think

from hcc_datasets import HCCError, cut, metric_path


@pytest.fixture
def measure(hcc, tmp_path):
    def run(name, texts, golds):
        rows = [
            {"question": f"{QUESTION} ({n})", "response": text, **({"gold": gold} if gold else {})}
            for n, (text, gold) in enumerate(zip(texts, golds, strict=True))
        ]
        (tmp_path / f"{name}.jsonl").write_text(jsonl(rows))
        said = hcc("eval", "--predictions", f"{name}.jsonl", "--output", name)
        return said, json.loads((tmp_path / name / "summary.json").read_text())

    return run


def test_each_output_and_the_run_by_verdict(measure, tmp_path):
    said, summary = measure("out", [think(WHOLE), think(KEPT), "<think>No end"], ["42", "41", "42"])
    results, after = read(tmp_path / "out/results.jsonl"), cut(QUESTION, think(WHOLE)).removed_tokens
    assert [each["tokens_after_conclusion"] for each in results] == [after, 0, None]
    shares = {name: each["share"]["value"] for name, each in summary["overthinking"].items()}
    whole, kept, _ = (each["reasoning_tokens"] for each in results)
    assert shares == pytest.approx({"all": after / (whole + kept), "correct": after / whole, "wrong": 0})
    assert "2 of 3 outputs could be measured" in said


@pytest.mark.parametrize("gold", ["42", None])
def test_runs_side_by_side_with_or_without_gold(hcc, measure, gold):
    _, summary = measure("long", [think(WHOLE)] * 3, [gold] * 3)
    measure("short", [think(KEPT)] * 3, [gold] * 3)
    assert summary["accuracy"] == (1 if gold else None)
    share = summary["overthinking"]["all"]["share"]["value"]
    table = hcc("compare", "long", "short", "--output", "both").partition("Reasoning after the conclusion")[2]
    assert f"| {share:.1%}" in table
    assert f"| -{share:.1%}" in table


def test_a_difference_leaves_out_what_either_run_could_not_measure(hcc, measure, tmp_path):
    measure("a", [think(KEPT), think(KEPT), think(WHOLE)], ["42"] * 3)
    moved = think(KEPT) + WHOLE.removeprefix(KEPT)
    _, summary = measure("b", [moved, moved, "<think>No end"], ["42"] * 3)
    assert summary["overthinking"]["all"]["share"] == {"value": 0, "low": None, "high": None}
    assert "| +0.0%, on 2" in hcc("compare", "a", "b", "--output", "both")
    [found] = json.loads((tmp_path / "both/comparison.json").read_text())["benchmarks"].values()
    a, b = found["arms"].values()
    assert (a["measured"], b["measured"]) == pytest.approx((1, 2 / 3))
    assert b["reply_tokens"]["value"] > 2 * a["reply_tokens"]["value"]


def test_the_evaluate_module():
    metric = pytest.importorskip("evaluate").load(metric_path("overthinking"))
    texts, after = [think(WHOLE), think(KEPT), None], cut(QUESTION, think(WHOLE)).removed_tokens
    found = metric.compute(predictions=texts, references=[42, 41, 42], questions=[QUESTION] * 3)
    assert (found["tokens_after_conclusion"], found["measured"], found["wrong"]) == ([after, 0, None], 2, 0)
    assert metric.compute(predictions=texts)["overthinking"] == found["overthinking"] < found["correct"]
    assert metric.compute(predictions=texts, questions=[None, "", QUESTION])["measured"] == 2
    with pytest.raises(HCCError, match="one question for each of the 3"):
        metric.compute(predictions=texts, questions=[QUESTION])
