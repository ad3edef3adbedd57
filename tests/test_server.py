"""The client for OpenAI-compatible servers, against the ways in which real services answer."""

import signal
import threading
import time
from collections import Counter

import pytest
from corpora import jsonl, read
from fake_server import chunks_of, completion

from hcc_datasets import HCCError
from hcc_datasets.labelling.server import RequestFailed, Sampling, Server

pytestmark = pytest.mark.slow

HELLO = [{"role": "user", "content": "Hello."}]
ANSWER = "<think>\nAdd them. So 7.\n</think>\n\n\\boxed{7}"


def ask(server, sampling=Sampling(), **options):  # noqa: B008
    return Server(server.flags[1], "fake", **options).ask(HELLO, sampling, seed=1)


@pytest.fixture
def generate(hcc, server, tmp_path):
    (tmp_path / "p.jsonl").write_text(jsonl({"problem": f"Add {n} and {7 - n}.", "answer": "7"} for n in range(4)))
    return lambda *flags: hcc("generate", "p.jsonl", "--output", "out", "--samples", 1, *server.flags, *flags)


@pytest.mark.parametrize("streams", [True, False])
def test_reasoning_and_usage_arrive_streamed_or_not(server, streams):
    server.streams = streams
    server.reply = lambda prompt: completion("\\boxed{7}", reasoning_content="Add them. So 7.")
    assert ask(server) == (ANSWER, False, 10, 5)
    assert server.requests[0]["stream"]


def test_any_field_can_be_left_out_or_added(generate, server):
    refused = {"max_tokens", "temperature", "seed"}
    server.reply = lambda prompt: 400 if refused & server.requests[-1].keys() else ANSWER
    with pytest.raises(SystemExit, match="--request FIELD=null"):
        generate()
    fields = [*(f"{name}=null" for name in refused), "reasoning_effort=low", 'chat_template_kwargs={"think": true}']
    assert "4 correct" in generate(*(word for field in fields for word in ("--request", field)))
    assert server.requests[-1].items() >= {"reasoning_effort": "low", "chat_template_kwargs": {"think": True}}.items()
    with pytest.raises(SystemExit, match="holds a run with"):
        generate()


@pytest.mark.parametrize("field", ["seed", "model=x", "a={bad"])
def test_a_bad_field(server, field):
    with pytest.raises(HCCError, match="--request"):
        ask(server, fields=[field])


def test_only_silence_times_out(server):
    def slowly(pause):
        for chunk in chunks_of(completion(ANSWER)):
            yield chunk
            time.sleep(pause)

    server.reply = lambda prompt: slowly(0.15)
    assert ask(server, timeout=1, retries=0).response == ANSWER
    server.reply = lambda prompt: slowly(3)
    with pytest.raises(RequestFailed, match="timeout"):
        ask(server, timeout=0.3, retries=0)


BROKEN = [
    *(completion("<think>Add", reason) for reason in ("error", "aborted", "insufficient_system_resource")),
    list(chunks_of(completion(ANSWER)))[:3],
    [{"error": {"message": "Overloaded"}}],
    None,
]


@pytest.mark.parametrize("broken", BROKEN)
def test_an_answer_that_the_server_breaks_off_is_never_stored(generate, server, tmp_path, broken):
    server.reply = lambda prompt: broken if "Add 0" in prompt else ANSWER
    assert "1 requests failed" in generate("--retries", 0)
    assert len(read(tmp_path / "out/samples.jsonl")) == 3
    seen = Counter()
    server.reply = lambda prompt: seen.update([prompt]) or (broken if seen[prompt] == 1 else ANSWER)
    assert "4 correct" in generate()


def test_flagged_input_fails_one_row(generate, server):
    server.reply = lambda prompt: 403 if "Add 0" in prompt else ANSWER
    said = generate("--concurrency", 1)
    assert "3 correct" in said
    assert "HTTP 403" in said


def test_a_refusal_repeats_neither_the_address_nor_a_requests_values(server):
    address = server.flags[1]
    server.reply = lambda prompt: (400, {"error": {"message": f"Bad effort 'low' for tenant-4711 at {address}"}})
    with pytest.raises(RequestFailed, match=r"Bad effort 'low' for \*\*\* at \*\*\*"):
        ask(server, fields=['metadata={"user": "tenant-4711"}', "effort=low"])


@pytest.mark.parametrize(
    "refusal",
    [
        402,
        (429, {"error": {"code": "insufficient_quota", "message": "Pay."}}),
        [{"error": {"code": 402, "message": "Pay."}}],
    ],
)
def test_running_out_of_credit_stops_the_run(generate, server, tmp_path, refusal):
    server.reply = lambda prompt: ANSWER if "Add 0" in prompt else refusal
    with pytest.raises(SystemExit, match="no credit left"):
        generate("--concurrency", 1, "--retries", 0)
    assert len(read(tmp_path / "out/samples.jsonl")) == 1
    assert not any("Add 2" in prompt for prompt in server.prompts)


def test_ctrl_c_saves_the_answers_that_are_on_their_way(generate, server, tmp_path):
    # A shell starts background jobs with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    both = threading.Barrier(2, lambda: (time.sleep(0.2), signal.pthread_kill(threading.main_thread().ident, 2)))
    server.reply = lambda prompt: (both.wait(20), time.sleep(0.3), ANSWER)[-1]
    with pytest.raises(SystemExit, match="130"):
        generate("--concurrency", 2)
    assert len(read(tmp_path / "out/samples.jsonl")) == len(server.requests) == 2


def test_an_evaluation_switches_off_the_models_own_sampling_where_it_may(hcc, server, tmp_path):
    (tmp_path / "b.jsonl").write_text(jsonl([{"question": "Add 3 and 4.", "gold": "7"}]))
    server.reply = lambda prompt: ANSWER
    hcc("eval", "b.jsonl", "--output", "vllm", *server.flags)
    assert server.requests[-1].items() >= {"top_k": -1, "repetition_penalty": 1}.items()
    server.reply = lambda prompt: 400 if "top_k" in server.requests[-1] else ANSWER
    assert "100.0%" in hcc("eval", "b.jsonl", "--output", "strict", *server.flags)
