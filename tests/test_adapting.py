"""`hcc train --from shipped`: a few labels are learned, and other traces are cut as before."""

import pytest
from corpora import OPEN_ENDED, QUESTION, WHOLE, jsonl, numbered, think

from hcc_datasets import HCCCutter, cut
from hcc_datasets.training import adapt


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
    assert ("is worse" in said, "risk is not measured" in said, "No label is of a long" in said) == (False, True, True)
    assert adapted.cut(unseen).response == think(WHOLE.partition("\n\nAlternatively")[0].replace("84", "8"))
    others = [row for row in samples if row["question"] != QUESTION]
    before, after = (sum(each.removed_tokens for each in cutting(others)) for cutting in (cut, adapted.cut))
    assert after >= 0.8 * before > 0
    assert adapted.cut(OPEN_ENDED).status == cut(OPEN_ENDED).status == "open_ended"
    shipped = HCCCutter().model
    assert not adapted.model.other_heads[1].cut_head.weight.equal(shipped.other_heads[1].cut_head.weight)
    assert adapted.config.calibration["open_ended"] == shipped.config.calibration["open_ended"]

    with pytest.raises(SystemExit, match="8 labels are of traces that this cutter was adapted to"):
        hcc("audit", "labels.jsonl", "--output", "audit", "--cutter", "mine", "--labels", "labels.jsonl")
    hcc("clean", "labels.jsonl", "--output", "out", "--cutter", "mine")
    assert "does not bound how many" in (tmp_path / "out/README.md").read_text()


def test_a_worse_result_is_named():
    before = {"premature": 0.02, "recovered": 0.8}
    assert adapt.warnings_about({"scores": {"before": before, "after": {**before, "recovered": 0.79}}}) == []
    [note] = adapt.warnings_about({"scores": {"before": before, "after": {"premature": 0.05, "recovered": 0.2}}})
    assert "cuts more traces too early and removes less" in note
