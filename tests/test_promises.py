"""The three promises of a cut, with an untrained head that cuts anywhere."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hcc_datasets import HCCCutter
from hcc_datasets.columns.cuts import Cut
from hcc_datasets.traces.answers.marked import last_box
from hcc_datasets.traces.trace import Trace, parse_trace

SENTENCES = ["So x = 12.", "Wait, is it?", "It costs $5.", "Take $a. B$ now.", "先算一下。", "Maybe \\boxed{4}."]
SENTENCES += ["```\nx = 1.\n```", "1. Add:", "\\[ y = 3.5 \\]", "A stray { here.", "The answer is 12.", "🙂 fine."]
gaps = st.sampled_from([" ", "\n", "\n\n", "  ", "\r\n"])
reasonings = st.lists(st.tuples(st.sampled_from(SENTENCES), gaps), min_size=1, max_size=12).map(
    lambda parts: "".join(sentence + gap for sentence, gap in parts).strip()
)
endings = st.sampled_from(
    ["\n\n**Final Answer**\n\\boxed{\\frac{1}{2}}", "\nSo \\boxed{12}.", "\n\\boxed{7}\nHm. Fine."]
)
openers = st.sampled_from(["", "<think>", "<think>\n", " <think>\n\n"])
closers = st.sampled_from(["</think>", "\n</think>\n\n", " </think>\r\n"])
REPLY = "It is \\boxed{12}."


@pytest.fixture(scope="module")
def cutter(make_tiny_model):
    return HCCCutter(make_tiny_model(), dtype="float32", token_budget=96)


def run(cutter, *responses, **columns):
    return cutter({"question": ["What is x?"] * len(responses), "response": list(responses), **columns})


def every_cut(response):
    trace = parse_trace("Q", response)
    assert isinstance(trace, Trace)
    count = len(trace.sentences)
    return [Cut.after(last, trace, np.full(count, 1 / count), np.ones(count)) for last in range(count)]


@given(openers, reasonings, closers)
def test_a_tagged_cut_is_a_prefix_and_then_the_closing_tag(opener, reasoning, closer):
    response = opener + reasoning + closer + REPLY
    *cuts, last = every_cut(response)
    assert (last.status, last.cut_end, last.response) == ("unchanged", -1, response)
    for cut in cuts:
        assert len(opener) < cut.cut_end < len(opener + reasoning)
        assert cut.response == response[: cut.cut_end] + closer + REPLY


@given(reasonings, endings, st.sampled_from(["", "\n", "</think>", "\n</think>\nLet me write it u"]))
def test_the_only_answer_survives(reasoning, ending, after):
    response = f"Hmm, let me think. Is that so?\nFirst, add.\n{reasoning}{ending}{after}"
    cuts = every_cut(response)
    assert cuts[0].deleted
    for cut in cuts:
        assert last_box(cut.response).text == last_box(response).text
        assert cut.response.startswith(response[: max(0, cut.cut_end)])
        assert cut.response.endswith(after)
        remaining = iter(response)
        assert all(character in remaining for character in cut.response)


@settings(max_examples=60)
@given(st.lists(st.sampled_from([*SENTENCES, "<think>", "</think>", "\\boxed{", "}", "\0", " "]) | st.text(max_size=5)))
def test_any_text_comes_back_whole_or_with_only_deletions(cutter, fragments):
    response = "".join(fragments)
    result = run(cutter, response)
    remaining = iter(response)
    assert all(character in remaining for character in result["hcc_response"][0])
    assert (result["hcc_status"][0] == "cut") == (result["hcc_response"][0] != response)


@settings(max_examples=30)
@given(reasonings, openers, closers, st.lists(reasonings, max_size=3))
def test_a_cut_ignores_tags_layout_gold_and_neighbours(cutter, reasoning, opener, closer, others):
    plain = run(cutter, reasoning + "</think>" + REPLY)
    response = opener + reasoning + closer + REPLY
    responses = [None, *(other + "</think>5" for other in others), response]
    chat = [{"role": "user", "content": "What is x?"}, {"role": "assistant", "content": response}]
    for result in (run(cutter, *responses, gold=["999"] * len(responses)), cutter({"messages": [chat]})):
        np.testing.assert_allclose(result["hcc_cut_probs"][-1], plain["hcc_cut_probs"][0], atol=1e-5)
        shift = len(opener) if plain["hcc_status"] == ["cut"] else 0
        assert result["hcc_cut_end"][-1] == plain["hcc_cut_end"][0] + shift


@settings(max_examples=20)
@given(reasonings)
def test_a_trace_without_a_reply_is_cut_alike_with_tags_and_without(cutter, reasoning):
    text = f"Let me see. {reasoning}\nSo \\boxed{{12}}."
    bare, tagged = run(cutter, text, f"<think>{text}</think>")["hcc_response"]
    assert tagged == f"<think>{bare}</think>"
