"""A threshold for each group of traces, and the rows that pass through because no risk is known for them."""

import json
import math

import numpy as np
import pytest
from corpora import KEPT, QUESTION, WHOLE, chat, jsonl, think
from datasets import Dataset, load_dataset
from hypothesis import given
from hypothesis import strategies as st

from hcc_datasets import HCCCutter, clean_dataset, hcc_cut
from hcc_datasets.labelling.labels import LabelledTrace
from hcc_datasets.model.decision import premature_rows, threshold_for
from hcc_datasets.traces.endings import Endings
from hcc_datasets.traces.risk_groups import risk_group
from hcc_datasets.traces.trace import parse_trace
from hcc_datasets.training.calibration import Judged, calibrate

BOXED = {"question": QUESTION, "response": think(WHOLE)}
UNBOXED = {"question": QUESTION, "response": f"<think>{WHOLE}</think>She earns **42** dollars. Enjoy the rolls!"}
PROGRAM = {
    "question": "Write a function that counts the bags.",
    "response": f"<think>{WHOLE}</think>```python\ndef bags(rolls):\n    return rolls // 6\n```",
}
OPEN = {
    "question": "Suggest some ways for a small bakery to attract more customers.",
    "response": (
        "<think>\nThe user wants ideas for a bakery. I should think about what brings people in.\n\n"
        "The smell of fresh bread matters, so baking in the morning with the door open could help. Samples are "
        "another idea. Social media is cheap, and photos of pastries do well there.\n\n"
        "Wait, I should also mention loyalty cards. And maybe working with cafes nearby. Seasonal products give "
        "people a reason to come back.\n\nI will group these by cost and keep the tone friendly.\n</think>\n\n"
        "Here are some ideas:\n\n- **Offer samples** at the door.\n- **Post photos** of each day's pastries.\n"
        "- **Start a loyalty card** and add seasonal products.\n- **Supply nearby cafes.**\n\nGood luck!"
    ),
}
CHINESE_KEPT = (
    "嗯，面包师有84个面包，每袋装6个，每袋卖3元。先算能装多少袋。84除以6等于14，所以是14袋。"
    "每袋3元，14乘以3等于42。所以她一共能卖42元。"
)
CHINESE_CHECKS = (
    "\n\n等等，让我再检查一下。14袋每袋6个，一共84个，没错。换一种方法，每个面包0.5元，84乘以0.5也是42。"
    "\n\n两种方法结果一样。题目里也没有别的条件。所以答案应该是42元。"
)


def group_of(reasoning, reply, question="How many?"):
    trace = parse_trace(question, f"<think>{reasoning}</think>{reply}")
    return risk_group(Endings(trace, np.ones(len(trace.sentences))))


@pytest.mark.parametrize(
    ("reply", "group"),
    [
        (r"\boxed{42}", "short_boxed"),
        ("The answer is (B).", "short_boxed"),
        ("She earns **42** dollars.", "short_unboxed"),
        ("她一共赚了42元。希望对你有帮助！", "short_unboxed"),
        ("**Solution:**\n\nTom starts with 5 bags.\n\nSo he has **42** rolls.", "short_unboxed"),
        (r"\boxed{42, 14}", "short_other"),
        (r"\boxed{4.2 \times 10^{1} \mathrm{J}}", "short_other"),
        ("It was the **baker**.", "short_other"),
        (r"\boxed{43}", "short_other"),
    ],
)
def test_a_short_trace_is_grouped_by_its_answer(reply, group):
    assert group_of(WHOLE, reply) == group


@pytest.mark.parametrize(("steps", "group"), [(700, "long"), (1500, "very_long"), (6000, "longest")])
def test_a_long_trace_is_grouped_by_its_length_without_loops(steps, group):
    assert group_of(" ".join(f"Step {n} is done now." for n in range(steps)), r"\boxed{42}") == group
    assert group_of(WHOLE + " This step is done now." * steps, r"\boxed{42}") == "short_boxed"


def judged(reply, doubt, index, **fields):
    """A trace that concludes in its third sentence. The cutter gives `doubt` to that, and the rest to the first."""
    steps = " ".join(f"Step {step} of the sum gives 42 once more, as it should." for step in range(6))
    trace = parse_trace("How many?", f"<think>{steps}</think>{reply}")
    end = trace.sentences[-1 if fields else 2].end
    row = LabelledTrace(trace, f"{reply} {index}", end, end, {"open_ended": bool(fields)})
    return Judged(row, np.array([1 - doubt, 0, doubt, 0, 0, 0]), fields.get("open_ended", 0.01))


def test_hard_traces_cannot_spend_the_allowance_of_easy_ones():
    easy = [judged(r"\boxed{42}", 1.0, index) for index in range(1000)]
    hard = [judged("**42**", 0.1 + index / 1000, index) for index in range(100)]
    calibration = calibrate(hard, easy, fit_confidence=False)
    assert {name: len(curve) for name, curve in calibration["groups"].items()} == {
        "short_boxed": 1000,
        "short_unboxed": 100,
    }
    assert sum(each.limit > threshold_for(0.03, calibration["curve"]) for each in hard) == 32
    assert calibration["scores"]["risk 0.03"]["premature"] == 0.01


def test_labelled_programs_calibrate_a_cutter_for_programs():
    rows = [judged("```python\nprint(42)\n```", 1.0, index) for index in range(300)]
    calibration = calibrate(rows, fit_confidence=False)
    assert sum(map(len, calibration["groups"].values())) == 300
    assert calibration["scores"]["risk 0.03"]["recovered"] == 1


@given(st.lists(st.floats(0, 1), min_size=1, max_size=200), st.floats(0.005, 0.3), st.sampled_from([0, 0.84]))
def test_the_reported_risk_is_what_each_row_gets_from_the_others(limits, risk, margin):
    curve = sorted(limits, reverse=True)
    expected = sum(
        limit > threshold_for(risk, curve[:index] + curve[index + 1 :], margin) for index, limit in enumerate(curve)
    )
    found = premature_rows(risk, {"groups": {"long": curve}, "margin": margin}, "long")
    assert found == (None if risk < 1 / (len(curve) + 1) else expected)
    assert expected <= risk * len(curve) + 1e-6


@pytest.fixture(scope="module")
def grouped(make_tiny_model):
    """Cuts as early as it may, and has 999 labelled traces with a box and 49 without."""
    groups = {"short_boxed": [0.0] * 999, "short_unboxed": [0.0] * 49}
    return make_tiny_model(calibration={"rule": "worth_the_risk", "curve": [0.0] * 1048, "groups": groups})


def test_a_group_with_too_few_labels_passes_through_until_the_risk_is_raised(grouped):
    careful = Dataset.from_list([BOXED, UNBOXED]).map(HCCCutter(grouped, risk=0.01), batched=True)
    assert careful["hcc_status"][:] == ["cut", "risk_unmeasured"]
    assert (careful[1]["hcc_response"], careful[1]["hcc_cut_end"]) == (UNBOXED["response"], -1)
    assert math.isnan(careful[1]["hcc_confidence"])
    assert careful.map(HCCCutter(grouped, risk=0.03).recut, batched=True)["hcc_status"][:] == ["cut", "cut"]


def test_the_summary_the_card_and_the_audit_give_each_groups_risk(grouped, hcc, tmp_path):
    grouped.save_pretrained(tmp_path / "cutter")
    (tmp_path / "in.jsonl").write_text(jsonl([BOXED, BOXED, UNBOXED]))
    options = ["in.jsonl", "--cutter", "cutter", "--risk", 0.01, "--output"]
    said = hcc("clean", *options, "cleaned")
    hcc("audit", *options, "audit", "--diagnose", 0)
    assert "2 cut, 1 risk_unmeasured" in said
    for text in (said, *((tmp_path / name).read_text("utf-8") for name in ("cleaned/README.md", "audit/report.html"))):
        assert "(2 here): of 999 labelled traces of this kind, 0.0% were cut too early" in text
        assert "(1 here): passed through, since 49 labelled traces" in text
    summary = json.loads((tmp_path / "audit/summary.json").read_text())
    assert summary["measured_risks"]["short_unboxed"] == {"labelled": 49, "premature": None}
    assert "| `short_boxed` | 999 | 0 |" in (tmp_path / "cutter/README.md").read_text("utf-8")


def test_every_risk_of_the_first_release_is_still_accepted():
    assert HCCCutter(risk=1 / 307)({name: [text] for name, text in BOXED.items()})["hcc_status"][0] in (
        "cut",
        "unchanged",
    )


def test_map_and_clean_agree_on_programs_and_open_ended_rows(hcc, tmp_path):
    rows = [{**row, "domain": "any"} for row in (BOXED, UNBOXED, OPEN, PROGRAM)] + [{**BOXED, "domain": "code"}]
    mapped = Dataset.from_list(rows).map(hcc_cut, batched=True)
    assert mapped["hcc_status"][:] == ["cut", "cut", "open_ended", "programming", "programming"]
    (tmp_path / "in.jsonl").write_text(jsonl(rows))
    hcc("clean", "in.jsonl", "--output", "out")
    assert load_dataset("out", split="train")["response"][:] == mapped["hcc_response"][:]
    assert load_dataset("out", "records", split="train")["status"][:] == mapped["hcc_status"][:]
    assert mapped.map(HCCCutter(risk=0.1).recut, batched=True)["hcc_status"][:] == mapped["hcc_status"][:]
    hcc("clean", "in.jsonl", "--output", "again", "--reuse", "out", "--risk", 0.1)
    assert load_dataset("again", "records", split="train")["status"][:] == mapped["hcc_status"][:]


def test_an_option_cuts_programs_in_both():
    ds = Dataset.from_list([{**BOXED, "domain": "code"}, {**PROGRAM, "domain": "any"}])
    mapped = ds.map(HCCCutter(programming=True), batched=True)
    assert mapped[0]["hcc_response"] == think(KEPT)
    assert mapped[1]["hcc_status"] not in ("programming", "open_ended")
    assert clean_dataset(ds, programming=True)["response"][:] == mapped["hcc_response"][:]


def test_a_copy_without_the_reply_is_cut_where_the_original_is():
    row = {"messages": chat(think(WHOLE)), "reasoning": WHOLE}
    assert clean_dataset(Dataset.from_list([row]))[0] == {"messages": chat(think(KEPT)), "reasoning": KEPT}


@pytest.mark.parametrize(
    "reply", ["她一共能卖 **42元**。", "先算袋数：84÷6=14。\n\n答：她一共能卖42元。希望对你有帮助！"]
)
def test_chinese_reasoning_with_no_box_is_cut_after_its_conclusion(reply):
    batch = {
        "question": ["面包师把84个面包每6个装一袋，每袋卖3元。她一共能卖多少元？"],
        "response": [f"<think>{CHINESE_KEPT}{CHINESE_CHECKS}</think>{reply}"],
    }
    assert hcc_cut(batch)["hcc_response"] == [f"<think>{CHINESE_KEPT}</think>{reply}"]
