"""The report's review mode, in a real browser."""

import json
import shutil

import pytest
from corpora import QUESTION, WHOLE, chat, jsonl, numbered, read, think
from datasets import load_dataset
from playwright.sync_api import sync_playwright

from hcc_datasets.labelling.labels import read_labels

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")]

LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 375, "height": 667}
AWKWARD = f"Rolls 🥐🥐 and 𝑥 = $\\frac{{84}}{{6}}$ are fine.\n\n{WHOLE}".replace("\n", "\r\n")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def review(hcc, browser, tmp_path):
    problems = []

    def start(rows, viewport=LAPTOP):
        (tmp_path / "in.jsonl").write_text(jsonl(rows))
        hcc("audit", "in.jsonl", "--output", "audit", "--diagnose", 0)
        page = browser.new_context(viewport=viewport, offline=True).new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog.dismiss()))
        page.goto((tmp_path / "audit/report.html").as_uri())
        page.click("#open-review")
        return page

    yield start
    assert not problems


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def last_kept(page):
    return page.locator("#sentences .last .text").inner_text()


def download(page, folder):
    with page.expect_download() as started:
        page.click("text=Download labels")
    started.value.save_as(folder / "labels.jsonl")
    return folder / "labels.jsonl"


def test_by_keyboard_with_a_reload(review, hcc, tmp_path):
    page = review(numbered(6))
    assert last_kept(page) == "So the answer is 42."
    press(page, "Enter", "ArrowDown", "ArrowDown")
    assert last_kept(page).endswith("which matches.")
    press(page, "Enter", "w", "s", "w", "u", "ArrowLeft")
    assert last_kept(page).endswith("42 dollars.")
    press(page, "Enter")
    page.reload()
    page.click("#open-review")
    assert page.locator("#progress").inner_text() == "5 of 6 done"
    rate = page.locator("#rate").inner_text()
    assert rate.startswith("Cut too early: 2 of 4 random traces, 50.0% (15.0% to 85.0%). 1 skipped")

    rows, _ = read_labels([download(page, tmp_path)])
    assert [row.last_kept for row in rows] == [3, 5, 8, 2]
    assert "50.0% (15.0% to 85.0%) are cut too early" in hcc(
        "audit", "in.jsonl", "--output", "again", "--diagnose", 0, "--labels", "labels.jsonl"
    )


def test_only_the_random_queue_measures(review, tmp_path):
    page = review(numbered(3))
    page.select_option("#queue", "unsure")
    press(page, "w", "w", "w", "Enter")
    assert "finished" in page.locator("#sentences").inner_text()
    assert page.locator("#rate").inner_text() == "No random trace is reviewed yet."
    assert [row["queue"] for row in read(download(page, tmp_path))] == ["unsure"] * 3


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE], ids=["laptop", "phone"])
@pytest.mark.parametrize("kept_in", ["tags", "field", "nothing"])
def test_by_mouse_the_offsets_hold_for_emoji_crlf_and_formulas(review, hcc, tmp_path, viewport, kept_in):
    def messages(text):
        if kept_in == "field":
            return chat("It is \\boxed{42}.", reasoning_content=text)
        return chat(think(text) if kept_in == "tags" else f"{text}\r\n\r\n**Final Answer**\r\n\\boxed{{42}}")

    page = review([{"messages": messages(AWKWARD)}], viewport)
    assert page.locator("#sentences mfrac").count() == 1
    for part in ("#asked", "#map", "#sentences .last", "[data-action=accept]", "[data-action=undo]"):
        box = page.locator(part).bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= viewport["width"]
        assert 0 <= box["y"] < box["y"] + box["height"] <= viewport["height"]
    page.click("#sentences >> text=which matches.")
    page.click("[data-action=accept]")
    hcc("clean", "in.jsonl", "--output", "out", "--corrections", download(page, tmp_path))
    [[_, cleaned]] = load_dataset("out")["train"]["messages"]
    assert cleaned.items() >= messages(AWKWARD.partition("\r\n\r\nAlt")[0])[1].items()
    [stored] = read(tmp_path / "labels.jsonl")
    assert stored["response"][: stored["cut_end"]].endswith("which matches.")


def test_a_long_trace_opens_at_its_cut_and_has_a_map(review):
    page = review([{"question": QUESTION, "response": think("She counts her rolls with care. " * 150 + WHOLE)}])
    box, pane = (page.locator(part).bounding_box() for part in ("#sentences .last", "#sentences"))
    assert pane["y"] < box["y"] < pane["y"] + pane["height"]
    assert page.locator("#map i").count() == 4
    page.click("#map")
    assert last_kept(page) == "She counts her rolls with care."
    press(page, "ArrowRight")
    assert last_kept(page).endswith("42 dollars.")


def test_a_trace_stays_text(review, tmp_path):
    question = f"</script><script>alert(1)</script><!-- <img src=x onerror=alert(1)> \u2028 {QUESTION}"
    page = review([{"question": question, "response": think(WHOLE)}])
    assert "<img src=x onerror=alert(1)>" in page.locator("#asked").inner_text()
    press(page, "Enter")
    assert json.loads(download(page, tmp_path).read_bytes())["question"] == question
