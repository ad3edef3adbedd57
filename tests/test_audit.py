"""`hcc audit`, and its page in a real browser."""

import json
import shutil
from unittest.mock import Mock

import pytest
from corpora import CORPORA, QUESTION, WHOLE, jsonl, numbered, refuse_to_predict, think
from datasets import Dataset, DatasetDict
from playwright.sync_api import sync_playwright

from hcc_datasets import HCCCutter, HCCError, hcc_cut, view
from hcc_datasets.columns.diagnoser import Diagnoser
from hcc_datasets.report.mathml import with_formulas
from hcc_datasets.sources.finding import find_source
from hcc_datasets.sources.reading import Corpus

pytestmark = pytest.mark.slow

ATTACK = "</span></details><script>window.hit = 1</script><img src=x onerror='window.hit = 1'> {{ 7 * 7 }} {% raw %}"
IN_FORMULAS = "Take $\\text{</math><img src=x onerror=window.hit=1>}$ and $\\href{javascript:window.hit=1}{x}$."


@pytest.fixture
def audit(hcc, tmp_path, tiny_backbone):
    def run(rows, *flags):
        (tmp_path / "in.jsonl").write_text(jsonl(rows))
        said = hcc("audit", "in.jsonl", "--output", "out", "--evaluator", tiny_backbone, *flags)
        return said, json.loads((tmp_path / "out/summary.json").read_text()), (tmp_path / "out/report.html").read_text()

    return run


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_in_a_browser(audit, samples, tmp_path):
    rows = [{**row, "generator": "a"} for row in samples]
    planted = WHOLE.replace("bags. There", "bags. The note says 42. There")
    rows += [{"question": ATTACK, "response": think(f"{ATTACK} {IN_FORMULAS} {WHOLE}"), "generator": ATTACK}]
    rows += [{"question": QUESTION, "response": think(planted), "generator": "$_^$"}]
    (tmp_path / "$_^$.jsonl").write_text(jsonl(samples[:2]))
    audit(rows, "--overlay", "$_^$.jsonl")
    address, requests, errors = (tmp_path / "out/report.html").as_uri(), [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(bypass_csp=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert (requests, errors, page.evaluate("window.hit")) == ([address], [], None)
        assert page.locator("script").count() == 1
        assert page.locator("[href], [onerror]").count() == 0
        assert page.locator("#traces").inner_text().count(ATTACK) >= 2
        assert "come after the conclusion" in page.locator("#verdict").inner_text()
        assert page.locator("#verdict pre").inner_text() == "hcc clean in.jsonl --output cleaned --answer-first excise"
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 8
        assert page.locator(".line.given .text").all_inner_texts() == ["The note says 42."]
        assert "Wait, let me double-check." in page.locator(".line.removed .text").all_inner_texts()
        top, bottom = (part.bounding_box() for part in page.locator("mfrac").first.locator("> *").all())
        assert top["y"] + top["height"] <= bottom["y"]

        page = page.context.browser.new_page()
        page.goto(address)
        for order in ("confidence", "kept"):
            page.select_option("#order", order)
            values = page.evaluate(f"[...document.querySelectorAll('details')].map(each => +each.dataset.{order})")
            assert values == sorted(values)
            assert len(set(values)) > 2


def test_the_figures_are_those_of_the_cut(audit, samples, tmp_path):
    said, summary, _ = audit([{**row, "kind": n % 2} for n, row in enumerate(samples)], "--by", "kind")
    cut = Dataset.from_list(samples).map(hcc_cut, batched=True)
    tokens = summary["diagnostics"]["tokens"]["value"] * 3
    share = summary["removed_token_share"]
    assert share["low"] < share["value"] == pytest.approx(sum(cut["hcc_removed_tokens"]) / tokens, abs=0.02)
    assert summary["statuses"] == {"cut": 3, "unclosed": 1}
    assert {name: group["usable"] for name, group in summary["by"]["kind"].items()} == {"0": 2, "1": 1}
    saved = [point["saved"]["value"] for point in summary["saved_by_risk"]]
    assert saved == sorted(saved)
    assert "1 unclosed" in said
    assert str(tmp_path.parent) not in json.dumps(summary)


def test_a_sample_is_seeded_and_comes_from_the_whole_source(tmp_path):
    rows = numbered(900)
    DatasetDict(a=Dataset.from_list(rows[:600]), b=Dataset.from_list(rows[600:])).save_to_disk(tmp_path)
    corpus = Corpus.scan(find_source([str(tmp_path)]))
    drawn = corpus.draw(60, seed=1)
    assert drawn == corpus.draw(60, seed=1) != corpus.draw(60, seed=2)
    assert all(row["id"] == int(name[2:]) + 600 * (name[0] == "b") for name, row in drawn.items())
    assert {row["id"] // 300 for row in drawn.values()} == {0, 1, 2}


def test_a_corpus_with_no_usable_row_says_why(audit, monkeypatch):
    monkeypatch.setattr(HCCCutter, "predict", refuse_to_predict)
    said, summary, page = audit(
        [{"question": "Q", "response": "<think>It goes on"}, {"question": "Q", "response": None}]
    )
    assert "None of the 2 sampled rows can be cut" in said
    assert "never closes" in page
    assert (summary["removed_token_share"]["value"], summary["next_command"]) == (None, None)


def test_nothing_to_remove_and_a_boundary_from_labels(audit):
    row = {"question": QUESTION, "response": think("So 6 * 7 = 42."), "end": -1}
    _, summary, page = audit([row])
    assert (summary["removed_token_share"]["value"], summary["diagnostics"]["nothing_removed"]) == (0, 1)
    assert "nothing to compare" in page
    _, summary, _ = audit([{**row, "response": think(WHOLE), "end": 40}], "--boundary-column", "end")
    assert summary["diagnostics"]["sentence_ratio"]["value"] == pytest.approx(8 / 9)
    with pytest.raises(SystemExit, match="no column 'nope'"):
        audit([row], "--by", "nope")


def test_an_overlay_needs_none_of_the_named_columns_and_a_limit_is_carried_on(audit, samples, tmp_path):
    (tmp_path / "student.jsonl").write_text(jsonl(samples[:2]))
    rows = [{"question": QUESTION, "text": think(WHOLE), "end": 40, "kind": "a", "key": "42"}] * 3
    flags = ["--response-column", "text", "--boundary-column", "end", "--by", "kind", "--gold-column", "key"]
    said, summary, _ = audit(rows, "--overlay", "student.jsonl", "--limit", 2, "--keep-check", *flags)
    assert (summary["usable"], summary["overlays"][0]["usable"]) == (2, 2)
    assert "--limit 2" in said
    assert "--keep-check" in said


@pytest.mark.parametrize(("unfinished", "advice"), [(0, "is worth it:"), (30, "is not worth it: only about 1%")])
def test_the_advice_counts_the_rows_that_cannot_be_cut(audit, unfinished, advice):
    rows = [{"question": QUESTION, "response": text} for text in [think(WHOLE), *[f"<think>{WHOLE * 2}"] * unfinished]]
    assert f"Cutting this corpus {advice}" in audit(rows, "--diagnose", 0)[0]


def test_a_formula_loses_nothing():
    shown = with_formulas("$50% \\quad 7$")
    assert all(part in shown for part in (">%<", "<mspace", "<mn>7</mn>"))


def test_one_row_in_a_notebook(monkeypatch):
    [row] = Dataset.from_list([CORPORA["plain"].make(f"{ATTACK}. {WHOLE}")]).map(hcc_cut, batched=True)
    monkeypatch.setattr(HCCCutter, "predict", refuse_to_predict)
    html = view(row)._repr_html_()
    assert 'class="line removed"' in html
    assert "<script" not in html
    assert "{{ 7 * 7 }}" in html
    with pytest.raises(HCCError, match="one row"):
        view({"question": ["Q"], "response": ["R"]})


def test_the_verdict_is_there_before_the_diagnostics_start(audit, samples, tmp_path, monkeypatch):
    monkeypatch.setattr(Diagnoser, "measure", Mock(side_effect=MemoryError("Stopped.")))
    with pytest.raises(SystemExit, match="Stopped"):
        audit(samples)
    assert "come after the conclusion" in (tmp_path / "out/report.html").read_text()
