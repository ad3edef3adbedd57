"""`hcc eval`, its evaluate modules, and `hcc compare`."""

import json
import math

import numpy as np
import pytest
from corpora import QUESTION, WHOLE, jsonl, read, think, turn
from datasets import Dataset
from fake_server import completion

from hcc_datasets import afr, answer_first_rate, errors, metric_path
from hcc_datasets.experiments.evaluation.benchmarks import seen_in_training
from hcc_datasets.experiments.problems import read_problems


@pytest.fixture
def grade(hcc, tmp_path):
    def run(rows, *flags, output="out"):
        (tmp_path / "p.jsonl").write_text(jsonl(rows))
        hcc("eval", "--predictions", "p.jsonl", "--output", output, *flags)
        return json.loads((tmp_path / output / "summary.json").read_text())

    return run


def test_each_way_to_fail_is_counted_apart(grade):
    rows = [
        {"response": think(WHOLE), "gold": "042", "level": 1},
        {"response": "<think>It is 5. So it is.</think>\\boxed{5}", "gold": 5, "level": 1},
        {"response": "\\boxed{2}", "gold": "2\\sqrt{3}", "level": 2},
        {"response": "<think>So \\boxed{5}. But", "gold": "5", "level": 2},
        {"response": "So \\boxed{5}. But", "gold": "5", "level": 2, "finish_reason": "length"},
        {"response": None, "gold": "5", "level": 2},
        {"response": "\\boxed{5}", "gold": "\\frac{", "level": 2},
        {"response": "\\boxed{5}", "gold": None, "level": 2},
    ]
    summary = grade([{"question": f"{QUESTION} ({n})", **row} for n, row in enumerate(rows)])
    counts = {"correct": 2, "wrong": 1, "no_answer": 1, "unfinished": 1, "truncated": 1, "bad_gold": 2, "timeout": 0}
    counts["grader_error"] = 0
    assert (summary["accuracy"], summary["verdicts"], summary["never_answered"]["value"]) == (2 / 8, counts, 3 / 8)
    assert {level: each["accuracy"]["value"] for level, each in summary["by"]["level"].items()} == {"1": 1, "2": 0}
    assert summary["continuation_rate"]["value"] > 0
    assert summary["answer_first_rate"] == 0


@pytest.mark.parametrize(
    ("row", "gold"),
    [
        ({"question": "Largest?", "choices": ["2", "9", "1"], "answer": 1, "subject": "maths"}, "B"),
        ({"question": "Largest?", "choices": ["2", "9", "3"], "answer": "1"}, "B"),
        ({"instruction": "Pick.", "input": "Largest?", "A": "2", "B": "9", "answer": "B"}, "B"),
        ({"question": "Largest?", "options": ["2", "1", "9"], "answer": "C"}, "C"),
        ({"question": "Largest?", "choices": ["9", "2", "1"], "answer": "9"}, "A"),
        ({"Question": "Largest?", "Correct Answer": "9", "Incorrect Answer 1": "2", "Incorrect Answer 2": "1"}, None),
    ],
)
def test_multiple_choice_gets_letters(row, gold):
    [problem] = read_problems([row])
    assert f"\n{problem.gold}. 9" in problem.question
    assert "Largest?" in problem.question
    assert gold in (None, problem.gold)


def test_a_server_is_asked_once_and_the_training_data_is_checked(hcc, server, tmp_path):
    problems = [{"problem": f"{QUESTION} Add {n}.", "answer": n, "subject": "ab"[n % 2]} for n in range(6)]
    (tmp_path / "b.jsonl").write_text(jsonl(problems))
    (tmp_path / "t.jsonl").write_text(jsonl([{"question": f"Solve: {QUESTION.upper()}\nAdd 2. Box it."}]))
    command = ["eval", "b.jsonl", "--output", "out", *server.flags, "--samples", 2, "--only", "subject=a"]
    command += ["--training-data", "t.jsonl", "--no-continuation", "--retries", 0]
    server.reply = lambda prompt: 500 if "Add 4" in prompt else "\\boxed{2}"
    with pytest.raises(SystemExit, match="no accuracy until"):
        hcc(*command)
    server.reply = lambda prompt: completion("\\boxed{4} or", "length")
    said = hcc(*command)
    assert "from 2 correct, 2 wrong, 2 truncated" in said
    assert "1 of these problems also occur in the training data" in said
    assert len(server.requests) == 8


def test_outputs_without_questions_are_problems_of_their_own(grade):
    assert grade([{"response": "\\boxed{1}", "gold": "1"}] * 3, "--no-continuation")["problems"] == 3


def test_a_short_problem_is_seen_only_as_a_whole_question():
    assert seen_in_training(["What is 1 + 1?", "What is 1 - 1?"], ["what is $1+1$", "What is 1 - 1 + 2?"]) == [
        "What is 1 + 1?"
    ]


def test_programs_go_to_evalplus_and_its_results_come_back(hcc, server, tmp_path):
    tasks = [
        {"task_id": n, "prompt": f"Return {n}.", "code": "def f(): pass", "test_list": ["assert f()"]} for n in (2, 3)
    ]
    (tmp_path / "mbpp.jsonl").write_text(jsonl(tasks))
    server.reply = lambda prompt: (
        "<think>```py\ndef no(): 0\n```</think>```python\ndef f(): 1\n```\nUse:\n```\nf()\n```"
    )
    command = ["eval", "mbpp.jsonl", "--code", "--output", "out", *server.flags, "--no-continuation"]
    assert "evalplus.evaluate" in hcc(*command)
    samples = read(tmp_path / "out/evalplus.jsonl")
    assert samples == [{"task_id": f"Mbpp/{n}", "solution": "def f(): 1\n"} for n in (2, 3)]
    results = {
        s["task_id"]: [{**s, "base_status": "pass", "plus_status": plus}]
        for s, plus in zip(samples, ("pass", "fail"), strict=True)
    }
    (tmp_path / "r.json").write_text(json.dumps({"eval": results}))
    assert "1 correct, 1 wrong" in hcc(*command, "--evalplus-results", "r.json")
    assert "assert f()" in server.prompts[0]


def test_refusals(hcc, grade, monkeypatch):
    with pytest.raises(SystemExit, match="no gold"):
        grade([{"question": "Q", "response": "\\boxed{1}"}], "--no-continuation")
    with pytest.raises(SystemExit, match="either a benchmark and --model"):
        hcc("eval", "gsm8k", "--output", "x")
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    with pytest.raises(SystemExit, match="`experiments` extra"):
        hcc("sft", "missing.jsonl", "--output", "x")


def test_the_evaluate_modules():
    evaluate = pytest.importorskip("evaluate")
    accuracy, rate = (evaluate.load(metric_path(name)) for name in ("accuracy", "answer_first_rate"))
    found = accuracy.compute(
        predictions=[None, "\\boxed{1/2}", "\\boxed{3}", "\\boxed{4}"], references=[1, 0.5, "03", 5]
    )
    assert (found["accuracy"], found["no_answer"]) == (0.5, 1)
    assert math.isnan(accuracy.compute(predictions=[], references=[])["accuracy"])
    chains = ["7, and here is why.</think>\\boxed{7}", "Work it out: 7.</think>\\boxed{7}", "Hm.</think>\\boxed{7}"]
    assert rate.compute(predictions=chains) == {"answer_first_rate": 0.5, "chains": 3, "without_string": 1}


def outputs(marks, first=0):
    """c is correct, w wrong and u unfinished."""
    responses = {"c": "\\boxed{1}", "w": "\\boxed{2}", "u": "<think>Hm"}
    return [
        {"question": f"Q{n}", "response": responses[mark], "gold": "1", "completion_tokens": 10}
        for n, mark in enumerate(marks, first)
    ]


def test_compare(hcc, grade, tmp_path):
    for name, marks in {"vanilla": "cccccccccw", "b": "cwwwwuuucc", "b2": "cccccccccw", "d": "ccccccwwww"}.items():
        grade(outputs(marks)[:: -1 if name == "b" else 1], "--no-continuation", output=name)
    said = hcc(
        "compare",
        "b",
        "vanilla",
        "<two|seeds>=b",
        "<two|seeds>=b2",
        "d",
        "--output",
        "cmp",
        "--did",
        "vanilla,b,vanilla,d",
    )
    found = json.loads((tmp_path / "cmp/comparison.json").read_text())["benchmarks"]["p.jsonl"]
    paired = found["arms"]["b"]["against_baseline"]
    parts = [paired[name]["value"] for name in ("accuracy", "derivation", "termination")]
    assert parts == pytest.approx([-0.6, -0.3, -0.3])
    assert paired["accuracy"]["low"] < -0.6 < paired["accuracy"]["high"] < 0
    assert paired["mcnemar"] == {"wins": 1, "losses": 7, "p": pytest.approx(2 * (1 + 8) / 2**8)}
    assert paired["where_both_answer"] == pytest.approx(-3 / 7)
    assert found["arms"]["<two|seeds>"]["by_seed"] == [0.3, 0.9]
    assert found["difference_in_differences"]["value"] == pytest.approx(0.3)
    assert "| \\<two\\|seeds\\> | 60.0%" in said
    assert (tmp_path / "cmp/accuracy.png").stat().st_size


def test_runs_over_different_problems_are_refused(hcc, grade):
    grade(outputs("cc"), "--no-continuation", output="a")
    grade(outputs("cc", first=1), "--no-continuation", output="b")
    with pytest.raises(SystemExit, match="different problems"):
        hcc("compare", "a", "b", "--output", "cmp")
    with pytest.raises(SystemExit, match="Name each"):
        hcc("compare", "a", "b/../a", "--output", "cmp")
    with pytest.raises(SystemExit, match="not a finished output"):
        hcc("compare", "a", "nowhere", "--output", "cmp")


RIGHT, WRONG = "<think>Hm.</think>\\boxed{1}", "<think>Hm.</think>\\boxed{2}"


@pytest.mark.parametrize(
    "samples",
    [
        lambda texts: {"responses": texts},
        lambda texts: {"completions": [[turn("assistant", text)] for text in texts]},
        lambda texts: {"response": {"choices": [{"message": turn("assistant", text)} for text in texts]}},
        lambda texts: {f"r1_solution_{n}": text for n, text in enumerate(texts, 1)},
        lambda texts: {"response": texts[0], **{f"response_{n}": text for n, text in enumerate(texts[1:], 2)}},
        lambda texts: {"responses": repr(texts)},
        lambda texts: {"responses": str(np.array(texts, dtype=object))},
        lambda texts: {"resps": [texts]},
        lambda texts: {"completions": texts, "pred": texts[0] * 5},
        lambda texts: {"output": RIGHT, **{f"generation{n or ''}": text for n, text in enumerate(texts)}},
    ],
)
def test_every_sample_is_graded(grade, samples):
    rows = [{"gold": "1", **samples([RIGHT, WRONG, WRONG, WRONG])}, {"gold": "1", **samples([WRONG] * 4)}]
    summary = grade(rows, "--no-continuation")
    assert (summary["accuracy"], summary["problems"], summary["outputs"]) == (1 / 8, 2, 8)
    assert {k: each["value"] for k, each in summary["pass_at_k"].items()} == {"1": 1 / 8, "2": 1 / 4, "4": 1 / 2}


@pytest.mark.parametrize("reference", ["output", "completion", "solution"])
@pytest.mark.parametrize("name", ["prediction", "model_output", "generation", "pred", "model_answer"])
def test_the_models_output_is_graded_and_not_the_reference(grade, reference, name):
    rows = [{"question": "Q", "answer": "1", reference: "It is \\boxed{1}.", name: "\\boxed{2}"}]
    assert grade(rows, "--no-continuation")["accuracy"] == 0


@pytest.mark.parametrize(
    "other", [{"pred": "2"}, {"pred": None}, {"generation": 0}, {"model_answer": "1"}, {"model_solution": RIGHT * 5}]
)
def test_an_extracted_answer_or_a_reference_does_not_replace_the_output(grade, other):
    summary = grade([{"question": "Q", "gold": "1", "output": "So \\boxed{2}.", **other}], "--no-continuation")
    assert (summary["accuracy"], summary["characters"]["value"]) == (0, len("So \\boxed{2}."))


def test_columns_that_could_be_the_outputs_or_the_gold_are_named(hcc, tmp_path):
    row = {"question": "Q", "response": RIGHT, "prediction": think(WHOLE), "answer": "1", "label": "2"}
    (tmp_path / "p.jsonl").write_text(jsonl([row]))
    said = hcc("eval", "--predictions", "p.jsonl", "--output", "out", "--no-continuation")
    assert ("--response-column prediction" in said, "--gold-column label" in said) == (True, True)


def test_gold_is_never_graded_against_itself(grade):
    rows = [{"prompt": "Q", "predict": "\\boxed{2}", "label": RIGHT}]
    assert grade(rows, "--gold-column", "label", "--no-continuation")["accuracy"] == 0
    with pytest.raises(SystemExit, match="cannot be both"):
        grade(rows, "--gold-column", "label", "--response-column", "label")


def test_predictions_that_cannot_be_read_are_no_score(grade):
    with pytest.raises(SystemExit, match=r"No row could be read.*--response-column"):
        grade([{"question": "Q", "response": None, "text": RIGHT[:3], "gold": "1"}], "--no-continuation")


def test_the_interval_of_a_length_is_never_negative(grade):
    rows = [{"response": "\\boxed{1}" + " " * size, "gold": "1", "completion_tokens": size} for size in (1, 900)]
    summary = grade(rows, "--no-continuation")
    assert (summary["tokens"]["low"], summary["characters"]["low"]) == (0, 0)


def test_answer_first_columns_that_went_through_json(tmp_path):
    rows = [{"question": "Q", "response": f"{text}</think>\\boxed{{7}}"} for text in ("7, and here is why.", "Hm.")]
    Dataset.from_list(rows).map(afr, batched=True).to_json(tmp_path / "afr.jsonl")
    rates = answer_first_rate(read(tmp_path / "afr.jsonl"))
    assert (rates.answer_first, rates.without_string) == (1, 1)
