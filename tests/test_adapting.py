"""`hcc train --from shipped`: a few labels are learned, and other traces are cut as before."""

import pytest
from corpora import OPEN_ENDED, QUESTION, WHOLE, jsonl, numbered, think
from transformers import AutoModel

from hcc_datasets import HCCCutter, cut, hcc_cut
from hcc_datasets.training import adapt, nudge

UNBOXED = {"question": QUESTION, "response": f"<think>\n{WHOLE}\n</think>\n\nThe answer is 42."}
CHECKS = "".join(f"\n\nLet me check with {n} more: {42 + n} less {n} gives 42 again." for n in range(300))
OTHER_GROUPS = [UNBOXED, {"question": QUESTION, "response": think(WHOLE + CHECKS)}]


def cuts(cutter, rows):
    return [(each.status, each.cut_end, pytest.approx(each.confidence, abs=1e-4)) for each in cutter.cut(rows)]


def moved(rows):
    return [{**row, "cut_end": row["response"].index("\n\nAlternatively")} for row in rows]


@pytest.mark.slow
def test_moved_cuts_are_learned_and_other_traces_are_cut_as_before(hcc, samples, tmp_path, monkeypatch):
    monkeypatch.setattr(adapt, "FOLDS", 2)
    *rows, unseen = numbered(9)
    (tmp_path / "labels.jsonl").write_text(jsonl(moved(rows)))
    said = hcc("train", "labels.jsonl", "--from", "shipped", "--output", "mine")
    adapted = HCCCutter(tmp_path / "mine")
    scores = adapted.config.calibration["adapted"]["scores"]
    assert (scores["before"]["premature"], scores["after"]["premature"]) == (1, 0)
    assert ("is worse" in said, "risk is not measured" in said, "one boxed value" in said) == (False, True, True)
    assert adapted.cut(unseen).response == think(WHOLE.partition("\n\nAlternatively")[0].replace("84", "8"))
    others = [row for row in samples if row["question"] != QUESTION]
    before, after = (sum(each.removed_tokens for each in cutting(others)) for cutting in (cut, adapted.cut))
    assert after >= 0.8 * before > 0
    assert adapted.config.adapted_groups == [["short_boxed"]]
    saved = AutoModel.from_pretrained(tmp_path / "mine")
    assert cuts(adapted, OTHER_GROUPS) == cuts(saved, OTHER_GROUPS) == cuts(hcc_cut, OTHER_GROUPS)
    mixed = [OTHER_GROUPS[0], unseen, OTHER_GROUPS[1]]
    with monkeypatch.context() as patch:
        patch.setattr(HCCCutter, "runs_in_numpy", False)
        in_torch = cuts(HCCCutter(saved), mixed)
    assert in_torch == cuts(adapted, mixed)
    assert adapted.cut(OPEN_ENDED).status == cut(OPEN_ENDED).status == "open_ended"
    shipped = HCCCutter().model
    assert not adapted.model.other_heads[1].cut_head.weight.equal(shipped.other_heads[1].cut_head.weight)
    assert adapted.config.calibration["open_ended"] == shipped.config.calibration["open_ended"]

    with pytest.raises(SystemExit, match="8 labels are of traces that this cutter was adapted to"):
        hcc("audit", "labels.jsonl", "--output", "audit", "--cutter", "mine", "--labels", "labels.jsonl")
    hcc("clean", "labels.jsonl", "--output", "out", "--cutter", "mine")
    assert "does not bound how many" in (tmp_path / "out/README.md").read_text()


@pytest.mark.slow
def test_adapting_again_keeps_what_was_learned_about_other_groups(hcc, tmp_path, monkeypatch):
    monkeypatch.setattr(adapt, "FOLDS", 1)
    [boxed] = numbered(1)
    for row, start, name in ((boxed, "shipped", "first"), (UNBOXED, "first", "second")):
        (tmp_path / "labels.jsonl").write_text(jsonl(moved([row])))
        hcc("train", "labels.jsonl", "--from", start, "--output", name)
    first, second = HCCCutter("first"), HCCCutter("second")
    assert second.config.adapted_groups == [["short_unboxed"], ["short_boxed"]]
    assert cuts(second, [boxed, OTHER_GROUPS[1]]) == cuts(first, [boxed]) + cuts(hcc_cut, OTHER_GROUPS[1:])
    assert [each.cut_end for each in second.cut([boxed, UNBOXED])] == [r["cut_end"] for r in moved([boxed, UNBOXED])]


@pytest.mark.slow
def test_each_group_goes_on_from_the_version_that_reads_it(hcc, tmp_path, monkeypatch):
    monkeypatch.setattr(nudge, "_fit_head", lambda head, *_: head.cut_head.weight.data.add_(1e-3))
    [boxed] = numbered(1)
    for rows, start, name in (([boxed], "shipped", "first"), ([boxed, UNBOXED], "first", "second")):
        (tmp_path / "labels.jsonl").write_text(jsonl(moved(rows)))
        hcc("train", "labels.jsonl", "--from", start, "--output", name)
    model, shipped = HCCCutter("second").model, HCCCutter().model.cut_head.weight
    steps = [round((each.cut_head.weight - shipped).mean().item() / 1e-3) for each in model.versions()]
    assert model.config.adapted_groups == [["short_unboxed"], ["short_boxed"], ["short_boxed"]]
    assert steps == [1, 2, 1, 0]


@pytest.mark.slow
def test_recalibrating_remembers_what_was_trained_on(hcc, tmp_path):
    rows = numbered(30)
    labels = [{**row, "cut_end": each.cut_end} for row, each in zip(rows, cut(rows), strict=True)]
    program = {**UNBOXED, "domain": "code", "cut_end": 60}
    (tmp_path / "few.jsonl").write_text(jsonl([*labels[:3], program]))
    (tmp_path / "all.jsonl").write_text(jsonl(labels))
    assert "Not used: 1 (programs" in hcc("train", "few.jsonl", "--from", "shipped", "--output", "mine")
    said = hcc("train", "all.jsonl", "--from", "mine", "--recalibrate", "--output", "again")
    assert "calibrating on 27" in said
    assert len(HCCCutter("again").config.calibration["trained_on"]["traces"]) == 3


@pytest.mark.slow
def test_labels_that_only_accept_the_cuts_change_no_cut(hcc, tmp_path):
    rows = [*numbered(3), *OTHER_GROUPS]
    labels = [{**row, "cut_end": each.cut_end} for row, each in zip(rows, cut(rows), strict=True)]
    (tmp_path / "labels.jsonl").write_text(jsonl(labels))
    assert "nothing to learn" in hcc("train", "labels.jsonl", "--from", "shipped", "--output", "mine")
    assert cuts(HCCCutter("mine"), rows) == cuts(hcc_cut, rows)


def test_a_worse_result_is_named():
    before = {"premature": 0.02, "recovered": 0.8}
    assert adapt.warnings_about({"scores": {"before": before, "after": {**before, "recovered": 0.79}}}) == []
    [note] = adapt.warnings_about({"scores": {"before": before, "after": {"premature": 0.05, "recovered": 0.2}}})
    assert "cuts more traces too early and removes less" in note
