"""A user's own labels: corrections, the risk that they measure, and an editor for the unsure rows."""

import json

import pyarrow.parquet as pq
import pytest
from corpora import CORPORA, KEPT, OPEN_ENDED, QUESTION, WHOLE, jsonl, numbered, read, think
from datasets import Dataset, load_dataset
from fake_server import completion

from hcc_datasets import clean_dataset
from hcc_datasets.labelling.labels import read_labels

CHECKED = WHOLE.partition("\n\nAlternatively")[0]


def label(row, last_words, **more):
    return {**row, "cut_end": row["response"].index(last_words) + len(last_words), **more}


def records(folder):
    return [record["traces"][0] for record in pq.read_table(folder / "records").to_pylist()]


@pytest.fixture
def write(tmp_path):
    def run(name, rows):
        (tmp_path / name).write_text(jsonl(rows))
        return tmp_path / name

    return run


@pytest.mark.parametrize("name", CORPORA)
def test_a_correction_reaches_every_copy_in_any_layout(write, name):
    # Without tags the final answer is part of the reasoning, so that is another trace.
    response = CORPORA[name].make(WHOLE)["solution"] if name == "LIMO" else think(WHOLE)
    path = write("labels.jsonl", [label({"question": QUESTION, "response": response}, "which matches.")])
    [row] = clean_dataset(Dataset.from_list([CORPORA[name].make(WHOLE)]), corrections=path)
    text = json.dumps(row)
    assert "Alternatively" not in text
    assert text.count("First I need") == text.count("which matches.") > 0


def test_corrections_are_marked_and_unmatched_ones_reported(hcc, write, tmp_path):
    rows = numbered(4)
    write("in.jsonl", rows[:3])
    twice = [label(rows[0], "14 bags."), label(rows[0], "which matches.")]
    write("l.jsonl", [*twice, {**rows[1], "cut_end": -1}, label(rows[3], "14 bags.")])
    command = ["clean", "in.jsonl", "--output", "out", "--corrections", "l.jsonl"]
    said = hcc(*command)
    assert "1 of the 3 corrections match no row that may be cut (line 4)" in said
    assert "Corrections decided 2 rows" in (tmp_path / "out/README.md").read_text()
    expected = [think(text.replace("84", str(n))) for n, text in enumerate((CHECKED, WHOLE, KEPT))]
    assert list(load_dataset("out")["train"]["response"]) == expected
    assert [trace["decided_by"] for trace in records(tmp_path / "out")] == ["correction", "correction", "cutter"]
    write("l.jsonl", [label(rows[0], "14 bags.")])
    with pytest.raises(SystemExit, match="other corrections"):
        hcc(*command)


def test_a_later_run_does_not_cut_an_open_ended_trace_that_a_label_once_decided(hcc, write, tmp_path):
    write("in.jsonl", [OPEN_ENDED])
    write("l.jsonl", [label(OPEN_ENDED, "not too long.")])
    assert "1 cut" in hcc("clean", "in.jsonl", "--output", "a", "--corrections", "l.jsonl")
    assert "1 open_ended" in hcc("clean", "in.jsonl", "--output", "b", "--reuse", "a")


def test_a_label_may_be_a_chat(write):
    cut_end = think(WHOLE).index("\n\nAlternatively")
    [row], _ = read_labels([write("l.jsonl", [{**CORPORA["Mixture-of-Thoughts"].make(WHOLE), "cut_end": cut_end}])])
    assert (row.trace.question, row.trace.texts[row.last_kept][-14:]) == (QUESTION, "which matches.")


@pytest.fixture
def audit(hcc, write, tmp_path):
    def run(rows, *flags):
        write("in.jsonl", rows)
        said = hcc("audit", "in.jsonl", "--output", "audit", "--diagnose", 0, *flags)
        return said, json.loads((tmp_path / "audit/summary.json").read_text())["own_risk"]

    return run


def test_too_few_labels_promise_nothing(audit, hcc, write):
    rows = numbered(10)
    labels = [label(row, "answer is 42.") for row in rows[:8]]
    write("l.jsonl", [*labels, {**rows[8], "cut_end": -1}, {**rows[9], "cut_end": -1, "queue": "unsure"}])
    said, found = audit(rows, "--labels", "l.jsonl")
    assert (found["labels"], found["premature_rows"], found["setting"]) == (9, 1, None)
    assert found["premature"]["high"] > 0.4
    assert "It takes at least 125" in said
    assert "1 labels are of traces that were chosen for being unsure" in said
    with pytest.raises(SystemExit, match="found no setting"):
        hcc("clean", "in.jsonl", "--output", "out", "--risk-from", "audit")


def test_enough_labels_give_a_setting_that_the_card_states(audit, hcc, write, tmp_path):
    rows = numbered(40)
    write("l.jsonl", [label(row, "answer is 42.", labeller="our team") for row in rows])
    said, found = audit(rows, "--labels", "l.jsonl", "--wanted-risk", 0.1)
    assert found["setting"]["premature"]["high"] <= 0.1
    assert "Next: hcc clean in.jsonl --output cleaned --risk-from audit" in said
    with pytest.raises(SystemExit, match="another --keep-check"):
        hcc("clean", "in.jsonl", "--output", "out", "--risk-from", "audit", "--keep-check")
    with pytest.raises(SystemExit, match="another source, config, split, limit"):
        hcc("clean", "in.jsonl", "--output", "out", "--risk-from", "audit", "--limit", 5)
    hcc("clean", "in.jsonl", "--output", "out", "--risk-from", "audit")
    card = (tmp_path / "out/README.md").read_text()
    assert f"--risk {found['setting']['risk']}" in card
    assert all(words in card for words in ("40 random traces", "our team"))
    assert "may not hold" not in said + card

    assert (
        "38 labels are of traces that the audit did not"
        in audit(rows[:2], "--labels", "l.jsonl", "--wanted-risk", 0.1)[0]
    )
    hcc("clean", "in.jsonl", "--output", "other", "--risk-from", "audit")
    assert "That bound may not hold, since 38 labels" in (tmp_path / "other/README.md").read_text()


def test_what_weakens_a_measured_risk_is_said(audit, write):
    rows = numbered(12)
    labels = [label(row, "answer is 42.", calibrates=n > 0) for n, row in enumerate(rows)]
    write("l.jsonl", labels[::2])
    said, found = audit([{**row, "responses": [think(f"Again. {WHOLE}")]} for row in rows], "--labels", "l.jsonl")
    assert (found["labels"], "1 labels are marked `calibrates: false`" in said) == (5, True)
    assert ["other traces too" in found["caveats"][0], "were skipped" in found["caveats"][1]] == [True, True]


def test_a_correction_that_is_not_applied_gets_no_credit(hcc, write, tokenizer, tmp_path):
    write("in.jsonl", numbered(1))
    write("l.jsonl", [label(numbered(1)[0], "14 bags.")])
    fitting = ["--max-length", 5000, "--tokenizer", tokenizer.name_or_path]
    said = hcc("clean", "in.jsonl", "--output", "out", "--corrections", "l.jsonl", *fitting)
    assert ("Corrections decided" in said, "match no row" in said) == (False, False)
    assert [trace["decided_by"] for trace in records(tmp_path / "out")] == [""]
    assert "of the traces that were too long" in (tmp_path / "out/README.md").read_text()


@pytest.mark.slow
def test_an_editor_labels_the_audits_sample_once(audit, server):
    server.reply = lambda prompt: '{"earliest": 6, "last": 6}' if '"0. ' in prompt else '{"earliest": 3, "last": 4}'
    for _ in range(2):
        _, found = audit(numbered(5), *server.flags)
        assert (found["labels"], found["premature_rows"], found["labelled_by"]) == (5, 1, ["the model fake"])
    assert len(server.requests) == 5


WAVERING = {
    "question": f"Unsure. {QUESTION}",
    "response": think(
        "Perhaps 42. Hmm, but is it 42 or 40? Maybe a bag holds 7 rolls, and 84 / 7 = 12. No, it holds 6. That gives "
        "about 42, I think. But what if some rolls are left over? None are. Maybe the price is for a roll, which would "
        "give 252. No, it is for a bag. I am still not sure about 42. Could there be a tax? None is mentioned. "
        "I will go with 42."
    ),
}
PROGRAM = {
    "question": "Write a Python function that doubles a number.",
    "response": "<think>\nI multiply by two. That is all. Wait, let me check. It works.\n</think>\n\n"
    "```python\ndef double(x):\n    return 2 * x\n```",
}


@pytest.fixture
def edit(hcc, write, server):
    sure = [{"question": f"{n}. {QUESTION}", "response": think(f"Let me start on task {n}. {WHOLE}")} for n in range(3)]
    write("in.jsonl", [*sure, WAVERING, PROGRAM])
    server.reply = lambda prompt: '{"earliest": 2, "last": 2} Roses are red.'
    return lambda *flags: hcc("clean", "in.jsonl", "--output", "out", *server.flags, "--retries", 0, *flags)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "sent"),
    [
        (["--editor-share", 0.25], [3]),
        (["--editor-share", 1], [0, 1, 2, 3]),
        (["--editor-share", 0, "--editor-passed-over"], [4]),
    ],
)
def test_the_editor_decides_the_least_sure_rows(edit, server, tmp_path, flags, sent):
    assert f"The editor gets {len(sent)} of" in edit(*flags, "--estimate-only")
    assert (server.requests, (tmp_path / "out").exists()) == ([], False)
    assert f"The editor decided {len(sent)} rows" in edit(*flags)
    traces = records(tmp_path / "out")
    assert [n for n, trace in enumerate(traces) if trace["decided_by"] == "editor"] == sent
    assert all(traces[n]["status"] == "cut" for n in sent)
    assert "Roses" not in str(load_dataset("out")["train"].to_list())
    assert len(read_labels([tmp_path / "out"])[0]) == len(server.requests) == len(sent)
    assert "127.0.0.1" not in "".join(path.read_text() for path in tmp_path.glob("out/**/*.[jm][sd]*"))


@pytest.mark.slow
def test_the_cutter_decides_what_the_editor_fails_on(edit, server, tmp_path):
    server.reply = lambda prompt: 500 if '"1. ' in prompt else '{"earliest": 6, "last": 6}'
    assert "no cut for 1 traces, so the cutter decides those" in edit("--editor-share", 1)
    assert [trace["decided_by"] for trace in records(tmp_path / "out")] == ["editor", "cutter", "editor", "editor", ""]
    assert load_dataset("out")["train"][1]["response"].count("which matches") == 0
    (tmp_path / "out/README.md").write_text((tmp_path / "out/README.md").read_text() + "My own words.")
    server.reply = lambda prompt: '{"earliest": 7, "last": 7}'
    assert "The editor decided 4 rows" in edit("--editor-share", 1)
    assert "The editor decided 4 rows" in (tmp_path / "out/README.md").read_text()
    assert (tmp_path / "out/README.earlier-1.md").read_text().endswith("My own words.")
    assert (len(server.requests), load_dataset("out")["train"][1]["response"].count("which matches")) == (5, 1)


@pytest.mark.slow
def test_rows_that_fit_are_not_sent(edit, tokenizer):
    assert "gets 0 of 0" in edit("--max-length", 5000, "--tokenizer", tokenizer.name_or_path, "--estimate-only")


@pytest.mark.slow
def test_a_stopped_run_does_not_pay_twice(edit, server, tmp_path):
    server.reply = lambda prompt: '{"earliest": 6, "last": 6}' if len(server.requests) != 3 else 402
    with pytest.raises(SystemExit, match="no credit"):
        edit("--editor-share", 1, "--concurrency", 1)
    for _ in range(2):
        edit("--editor-share", 1)
    assert (len(server.requests), len(read(tmp_path / "out/editor/labels.jsonl"))) == (5, 4)


@pytest.mark.slow
def test_a_reused_run_does_not_pay_twice_or_lose_the_editor_silently(edit, hcc, server, tmp_path):
    edit("--editor-share", 1)
    again = ["clean", "in.jsonl", "--reuse", "out", "--risk", 0.02, "--output"]
    said = hcc(*again, "b", *server.flags, "--editor-share", 1)
    assert ("The editor decided 4 rows" in said, "read 0 tokens" in said, len(server.requests)) == (True, True, 4)
    assert "this one has none" in hcc(*again, "c")
    assert "Corrections decided 4 rows" in hcc(*again, "d", "--corrections", "out")


@pytest.mark.slow
def test_a_mistyped_model_does_not_tie_up_the_folder(edit, server):
    reply = server.reply
    server.reply = lambda prompt: reply(prompt) if server.requests[-1]["model"] == "fake" else 404
    with pytest.raises(SystemExit, match="no model 'fkae'"):
        edit("--model", "fkae")
    assert "The editor decided" in edit()


@pytest.mark.slow
def test_an_unreadable_answer_is_asked_for_again_only_with_another_request(edit, server, tmp_path):
    reply, server.reply = server.reply, lambda prompt: "Somewhere in the middle."
    for _ in range(2):
        assert "no valid sentence numbers" in edit("--editor-share", 0.25)
    assert len(server.requests) == 3
    server.reply = reply
    edit("--editor-share", 0.25, "--request", "reasoning_effort=high")
    assert records(tmp_path / "out")[3]["decided_by"] == "editor"


@pytest.mark.slow
def test_replies_that_are_cut_off_count_as_spent(edit, server):
    server.reply = lambda prompt: completion("<think>Hm", "length")
    assert "read 40 tokens of prompts and generated 20" in edit("--editor-share", 1)


@pytest.mark.slow
def test_no_retry_overwrites_a_card_that_was_set_aside(edit, server, tmp_path):
    for answered in range(3):
        known = [f'"{n}. ' for n in range(answered)]
        server.reply = lambda prompt, known=known: (
            '{"earliest": 6, "last": 6}' if any(map(prompt.count, known)) else 500
        )
        edit("--editor-share", 1)
        (tmp_path / "out/README.md").write_text((tmp_path / "out/README.md").read_text() + f"Edit {answered}.")
    assert [path.read_text()[-7:] for path in sorted(tmp_path.glob("out/README.e*"))] == ["Edit 0.", "Edit 1."]
