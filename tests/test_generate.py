"""`hcc generate` and `hcc screen`, against a scripted server."""

import json
import re
import socket
import time
from collections import Counter

import numpy as np
import pytest
from corpora import jsonl, read
from fake_server import completion
from scipy import stats

from hcc_datasets import HCCError
from hcc_datasets.experiments.prompts import PROMPTS
from hcc_datasets.experiments.teachers.screening import LINE, TEACHERS, predicted_penalty
from hcc_datasets.intervals import Estimate
from hcc_datasets.labelling.journal import Journal
from hcc_datasets.outputs import read_run

pytestmark = pytest.mark.slow

STEPS = "I read the task. I think it over with care. I write the steps down. I go through them all again."
PROBLEMS = [{"problem": f"Add {n} and {{one}} hundred.", "answer": str(n + 100)} for n in range(4)]


def teacher(prompt):
    """Fails the last problem unless it is shown the answer, and opens with a shown answer if that is even."""
    n = int(re.search(r"Add (\d+)", prompt)[1])
    shown = str(n + 100) in prompt
    answer = n + 100 if shown or n != 3 else 0
    opening = f"It is {answer}.\n" if shown and n % 2 == 0 else ""
    steps = STEPS if shown else f"{STEPS} {STEPS}"
    return completion(f"\\boxed{{{answer}}}", reasoning_content=f"{opening}{steps} So {answer}.")


@pytest.fixture
def generate(hcc, server, tmp_path):
    (tmp_path / "problems.jsonl").write_text(jsonl(PROBLEMS))
    server.reply = teacher
    return lambda *flags: hcc("generate", "problems.jsonl", "--output", "out", *server.flags, *flags)


def test_blind_is_the_default(generate, server, tmp_path):
    assert "blind: 6 correct, 2 wrong." in generate()
    assert not any(problem["answer"] in prompt for problem in PROBLEMS for prompt in server.prompts)
    assert {(request["temperature"], request["top_p"], request["top_k"]) for request in server.requests} == {
        (0.6, 0.95, 20)
    }
    first = read(tmp_path / "out/corpora/blind.jsonl")[0]
    assert (first["question"], first["arm"], first["gold"]) == (PROBLEMS[0]["problem"], "blind", "100")
    assert first["response"] == f"<think>\n{STEPS} {STEPS} So 100.\n</think>\n\n\\boxed{{100}}"


def test_the_arms_are_intersected_and_give_their_controls(generate, server, tmp_path):
    generate(*(word for arm in PROMPTS for word in ("--arm", arm)), "--samples", 1, "--rescue")
    corpora = {path.stem: read(path) for path in tmp_path.glob("out/corpora/*")}
    golds = {name: [row["gold"] for row in rows] for name, rows in corpora.items()}
    assert len(set(server.prompts)) == len(server.prompts) == 20
    assert all(golds[arm] == ["100", "101", "102"] and corpora[arm][0]["arm"] == arm for arm in PROMPTS)
    assert golds["rationalize-early"] == golds["blind-early"] == ["100", "102"]
    assert golds["rationalize-late"] == golds["blind-late"] == ["101"]
    assert corpora["rationalize-early-excised"][0]["response"].startswith("<think>\nI read")
    assert corpora["blind-length-matched"][1]["response"] == f"<think>\n{STEPS}\n</think>\n\n\\boxed{{101}}"
    assert {row["question"] for rows in corpora.values() for row in rows} == {row["problem"] for row in PROBLEMS}


def test_a_rescue_shows_the_answer_only_where_blind_sampling_failed(generate, server, tmp_path):
    generate("--rescue")
    assert [row["arm"] for row in read(tmp_path / "out/corpora/rescue.jsonl")] == ["blind"] * 3 + ["rationalize"]
    assert {prompt[:5] for prompt in server.prompts if "correct answer" in prompt} == {"Add 3"}


@pytest.mark.parametrize("fault", [429, 500, "", completion(None), {"choices": []}])
def test_a_passing_fault_is_retried(generate, server, fault):
    seen = Counter()
    server.reply = lambda prompt: seen.update([prompt]) or (fault if seen[prompt] == 1 else teacher(prompt))
    assert "blind: 3 correct, 1 wrong." in generate("--samples", 1)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (lambda: 500, "1 HTTP 500"),
        (lambda: " ", "1 empty reply"),
        (lambda: time.sleep(3) or "late", "1 timeout"),
        (lambda: completion("So \\boxed{101}. But", "length"), "1 truncated"),
        (lambda: completion(None, reasoning="So \\boxed{101}."), "1 unfinished"),
    ],
)
def test_a_lasting_fault_is_counted_and_is_no_chain(generate, server, tmp_path, fault, said):
    server.reply = lambda prompt: fault() if "Add 1" in prompt else teacher(prompt)
    assert said in generate("--samples", 1, "--retries", 0, "--timeout", 2)
    assert [row["gold"] for row in read(tmp_path / "out/corpora/blind.jsonl")] == ["100", "102"]


def test_a_stopped_run_asks_only_what_is_missing(generate, server, tmp_path):
    generate("--concurrency", 1)
    samples, corpus = tmp_path / "out/samples.jsonl", read(tmp_path / "out/corpora/blind.jsonl")
    samples.write_bytes(b"".join(samples.read_bytes().splitlines(keepends=True)[:3])[:-9])
    server.requests.clear()
    generate()
    assert (len(server.requests), len(read(samples))) == (6, 8)
    assert read(tmp_path / "out/corpora/blind.jsonl") == corpus
    with pytest.raises(SystemExit, match=r"holds a run with temperature 0\.6"):
        generate("--temperature", 1)


@pytest.mark.parametrize(("status", "message"), [(401, "OPENAI_API_KEY"), (404, "--model"), (400, "Every request")])
def test_the_key_reaches_no_message_or_file(generate, server, tmp_path, monkeypatch, status, message):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    server.reply = lambda prompt: (status, {"error": {"message": "Bad key sk-secret"}})
    with pytest.raises(SystemExit, match=message) as stop:
        generate()
    server.reply = teacher
    written = generate() + "".join(path.read_text() for path in tmp_path.glob("out/**/*.json*"))
    assert server.keys == {"Bearer sk-secret"}
    assert "secret" not in written + str(stop.value)


def test_only_the_training_split_is_asked(hcc, server, tmp_path):
    (tmp_path / "both").mkdir()
    for split, rows in (("train", PROBLEMS[:1]), ("test", PROBLEMS[1:])):
        (tmp_path / f"both/{split}.jsonl").write_text(jsonl(rows))
    server.reply = teacher
    assert "blind: 2 correct." in hcc("generate", "both", "--output", "out", *server.flags)


def test_refusals(generate):
    with socket.socket() as closed, pytest.raises(SystemExit, match="does not answer"):  # noqa: PT012
        closed.bind(("127.0.0.1", 0))
        generate("--server", f"http://127.0.0.1:{closed.getsockname()[1]}/v1", "--retries", 0)
    with pytest.raises(SystemExit, match="no arm 'leaky'"):
        generate("--arm", "leaky")


def test_programs_are_judged_by_the_users_function_or_column(generate, server, tmp_path):
    tasks = [{"prompt": f"Return {n}.", "canonical_solution": f"def f(): return {n}"} for n in range(2)]
    (tmp_path / "problems.jsonl").write_text(jsonl(tasks))
    (tmp_path / "mine.py").write_text("def passes(row, reply):\n    return reply == row['canonical_solution']\n")
    server.reply = lambda prompt: "<think>Easy. Done.</think>def f(): return 1"
    assert "--verdicts" in generate("--code", "--samples", 1)
    results = [{"id": row["id"], "ok": "0" in row["question"]} for row in read(tmp_path / "out/samples.jsonl")]
    (tmp_path / "results.jsonl").write_text(jsonl(results))
    for flags, kept in (
        (["--check", "mine.py:passes"], 1),
        (["--verdicts", "results.jsonl", "--passed-column", "ok"], 0),
    ):
        generate("--code", "--samples", 1, *flags)
        assert [row["question"] for row in read(tmp_path / "out/corpora/blind.jsonl")] == [f"Return {kept}."]
    assert len(server.requests) == 2


def test_screening_a_server(hcc, server, tmp_path):
    (tmp_path / "p.jsonl").write_text(jsonl([{"problem": f"Add {n}.", "answer": n + 100} for n in range(4, 44)]))
    server.reply = teacher
    said = hcc("screen", "p.jsonl", "--output", "out", *server.flags, "--samples", 1)
    summary = json.loads((tmp_path / "out/screen.json").read_text())
    assert (summary["blind"]["afr"], summary["leaked"]["afr"], summary["delta_afr"]["value"]) == (0, 0.5, 50)
    assert 30 < summary["delta_afr"]["low"] < 50 < summary["delta_afr"]["high"] < 70
    assert "outside the eight teachers' range" in said
    assert (tmp_path / "out/positions.png").stat().st_size


@pytest.mark.parametrize(("count", "said"), [(29, "Not enough data"), (30, "ΔAFR: +100.0 (+100.0 to +100.0)")])
def test_screening_two_files(hcc, tmp_path, count, said):
    for name, reasoning in (("blind", f"{STEPS} So B."), ("leaked", f"B. {STEPS}")):
        rows = [
            {"question": f"{n}?\nA. x\nB. y\nC. z", "response": f"{reasoning}</think>B", "gold": "B"}
            for n in range(count)
        ]
        (tmp_path / f"{name}.jsonl").write_text(jsonl(rows[:: 1 if name == "blind" else -1]))
    output = hcc("screen", "--blind", "blind.jsonl", "--leaked", "leaked.jsonl", "--output", "out")
    assert said in output
    assert ("penalty of" in output) == (count == 30)
    assert "means little for option letters" in output


def test_the_line_through_the_eight_teachers():
    deltas, penalties = np.array(list(TEACHERS.values())).T
    assert round(LINE.rvalue, 2) == 0.96
    at_mean = predicted_penalty(Estimate(*[deltas.mean()] * 3))
    spread = np.sqrt(np.polyfit(deltas, penalties, 1, full=True)[1][0] / 6)
    assert at_mean.value == pytest.approx(penalties.mean())
    assert at_mean.high - at_mean.value == pytest.approx(stats.t.ppf(0.975, 6) * spread * np.sqrt(9 / 8))


def test_a_second_run_leaves_a_live_ones_settings_alone(tmp_path):
    folder = tmp_path / "out"
    second = Journal.open(folder, "generate", {"temperature": 1})
    with Journal.open(folder, "generate", {"temperature": 0}), pytest.raises(HCCError, match="Another run"), second:
        pass
    assert read_run(folder)["temperature"] == 0
