"""What is not understood is not cut: tags, control tokens, other turns, JSON and tool calls."""

import json

import numpy as np
import pytest
from corpora import KEPT, QUESTION, REPLY, WHOLE, chat, think, turn
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from hcc_datasets import Cleaner, HCCCutter, afr, hcc_cut
from hcc_datasets.columns.cuts import Cut
from hcc_datasets.traces.deletion import delete_spans
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.trace import Trace, parse_trace


def cut(response):
    result = hcc_cut({"question": [QUESTION], "response": [response]})
    return result["hcc_status"][0], result["hcc_response"][0]


WRAPPERS = [
    "<thinking>\n{}\n</thinking>\n\n{}",
    "<Thought>\n{}\n</Thought>\n<Output>\n{}\n</Output>",
    '<scratch_pad effort="high">{}</scratch_pad>{}',
    "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|>",
    "<|thought_start|>{}<|thought_end|>{}<|eot_id|>",
    "[REASON]{}[/REASON]{}</s>",
    "<muse>{}</muse>\n{}",
    "{}\n</thinking>\n{}",
    "analysis{}assistantfinal{}",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final "
    "<|constrain|>json<|message|>{}<|return|>",
    "Here is my thought process:\n{}\nHere is my response:\n{}",
    "## Thinking\n\n{}\n\n## Final Response\n\n{}",
    "Thinking...\n{}\n...done thinking.\n\n{}",
    "<think>{}</think>{}<｜end▁of▁sentence｜>",
]


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_any_pair_of_reasoning_markers_reads_like_think_tags(wrapper):
    trace = parse_trace(QUESTION, wrapper.format(WHOLE, REPLY))
    assert (trace.reasoning, trace.reply) == (WHOLE, REPLY)
    assert cut(wrapper.format(WHOLE, REPLY)) == ("cut", wrapper.format(KEPT, REPLY))


@pytest.mark.parametrize(
    ("response", "status"),
    [
        (f"{WHOLE}<|sep|>The count is done. That was all. {REPLY}", "unknown_markup"),
        (f"{WHOLE} {REPLY}\nUser: Thanks. And for 90 rolls?\nAssistant: It is \\boxed{{45}}.", "unknown_markup"),
        (f"<answer>{WHOLE} {REPLY} Good.</answer>", "unknown_markup"),
        (think(f"{WHOLE}<|im_end|>\n<|im_start|>user\nGo on. Please."), "unknown_markup"),
        (json.dumps({"scratch": WHOLE, "said": REPLY}), "unknown_markup"),
        (repr(chat(think(WHOLE))), "unknown_markup"),
        (f"<reasoning>{WHOLE} {REPLY}", "unclosed"),
        (f'<think>{WHOLE} I will save it.</think><tool_call>{{"name": "save"}}</tool_call>', "tool_call"),
        (f'[THINK]{WHOLE} I will save it.[/THINK][TOOL_CALLS]save[ARGS]{{"value": 42}}', "tool_call"),
        (f"<|channel|>analysis<|message|>{WHOLE}<|end|><|start|>assistant to=functions.save {{}}<|call|>", "tool_call"),
    ],
)
def test_rows_that_pass_through(response, status):
    assert cut(response) == (status, response)


@pytest.mark.parametrize(
    "marker",
    [
        "[|endofturn|]",
        "[unused17]",
        "user\nThanks.\nassistant",
        "<\\/think>",
        "&lt;/think&gt;",
        "<my reply>",
        "[SOLUTION]",
        "[End of Thought]",
        "【回答】",
        "\\end{think}",
        "=== REPLY ===",
        "## Response",
        "**Reply:**",
        "Observation: it is 42.",
        "### Solution",
        "回答：",
        "user: Are you sure?",
    ],
)
def test_an_unlisted_separator_in_untagged_text_is_never_deleted(marker):
    response = f"{WHOLE}\n{marker}\nThe count is done. That was all there is to it.\n\nAnd so to the end. {REPLY}"
    assert cut(response) == ("unknown_markup", response)


@pytest.mark.parametrize("marker", ["### Final Response", "**Here is my response:**"])
def test_a_known_marker_keeps_all_of_its_markdown(marker):
    assert cut(f"{WHOLE}\n\n{marker}\n{REPLY}") == ("cut", f"{KEPT}\n\n{marker}\n{REPLY}")


@pytest.mark.parametrize(
    "call",
    [
        '<｜DSML｜function_calls><｜DSML｜invoke name="save">',
        "[save(value=42)]",
        '{"arguments": {"value": 42}, "name": "save"}',
        "{'name': 'save', 'arguments': {'value': 42}}",
        "Action: save\nAction Input: 42",
        "Action: Calculate[14 * 3]",
        '{"action": "calculator", "action_input": "14 * 3"}',
        '[{"id": "1", "name": "save", "arguments": {"value": 42}}]',
        "<start_function_call>call:save{}<end_function_call>",
        "<execute>print(14 * 3)</execute>",
        "<search>price of rolls</search>",
        "<use_mcp_tool>\n<name>save</name>\n</use_mcp_tool>",
    ],
)
def test_a_tool_call_in_any_notation_keeps_the_decision_to_make_it(call):
    response = f"<think>\n{WHOLE} I will save it.\n</think>\n\n{call}"
    assert cut(response) == ("tool_call", response)


def test_a_stop_token_after_an_untagged_trace_stays():
    response = f"{WHOLE}\n\n**Final Answer**\n\\boxed{{42}}\n\nThat is all that there is to say about it.<|im_end|>\n"
    assert cut(response) == ("cut", f"{KEPT}\n\n**Final Answer**\n\\boxed{{42}}<|im_end|>\n")


def test_a_tool_call_inside_the_reasoning_stays_with_all_before_it():
    used = f"{WHOLE}\n<tool_call>\nprint(14 * 3)\n</tool_call>\n```output\n42\n```"
    checks = "\nWait, let me check once more. Fourteen threes are 42. Yes, that is the same result again."
    status, response = cut(think(used + checks))
    assert response.startswith(f"<think>\n{used}")
    assert status == "cut"


@pytest.mark.parametrize(
    "row",
    [
        {"messages": chat("Saving it.", reasoning_content=WHOLE, tool_calls=[{"id": "1"}])},
        {"messages": chat(None, reasoning_content=WHOLE, function_call={"name": "save"})},
        {"messages": chat([{"type": "thinking", "thinking": WHOLE}, {"type": "tool_use", "name": "save"}])},
        {"messages": [*chat(think(WHOLE)), turn("tool", "Saved.")]},
        {"input": QUESTION, "output": [{"type": "reasoning", "content": WHOLE}, {"type": "function_call"}]},
        {"input": QUESTION, "output": [{"type": "reasoning", "content": WHOLE}, {"type": "web_search_call"}]},
        *({"messages": [*chat(think(WHOLE)), turn(role, "{}")]} for role in ("function_call", "environment")),
        {"messages": [*chat(think(WHOLE)), turn("user", "<tool_response>Saved.</tool_response>")]},
        {"messages": [*chat(think(WHOLE)), turn("user", [{"type": "tool_result", "content": "Saved."}])]},
        {"messages": chat([{"type": "text", "text": think(WHOLE)}, {"type": "tool-call"}])},
        {"messages": chat([{"text": think(WHOLE)}, {"toolUse": {"name": "save"}}])},
        {"messages": chat(think(WHOLE), function_calls="save(42)")},
        {"messages": chat([{"text": WHOLE, "thought": True}, {"function_call": {"name": "save"}}])},
        {"messages": [*chat(WHOLE, channel="analysis"), turn("assistant", "{}", channel="commentary", recipient="f")]},
        {"question": QUESTION, "response": think(WHOLE), "tool_calls": [{"id": "1"}]},
        {"question": QUESTION, "response": think(WHOLE), "finish_reason": "tool_calls"},
    ],
)
def test_a_turn_that_ends_in_a_tool_call_has_one_status(row):
    assert hcc_cut({name: [value] for name, value in row.items()})["hcc_status"] == ["tool_call"]


@pytest.mark.parametrize("empty", [None, [], "", "[]", float("nan"), {"name": None, "arguments": ""}])
def test_an_empty_field_of_tool_calls_is_no_call(empty):
    batch = {"messages": [chat(think(WHOLE), function_call=empty)], "tool_calls": [empty]}
    assert hcc_cut(batch)["hcc_status"] == ["cut"]


SOLUTIONS = [
    "Divide the rolls into bags: 84 / 6 = 14.\nEach brings in $3, so 14 * 3 = 42.\nA bag holds 6, and 14 * 6 = 84.\n"
    "No rolls are left over, so nothing else is sold.\nShe earns \\boxed{42} dollars.",
    "Let me solve this step by step. I need the number of bags: 84 / 6 = 14. Then 14 * 3 = 42, so the answer is 42.\n"
    "Let's verify: 42 / 3 = 14 bags, and 14 * 6 = 84 rolls, which matches the question.\nShe earns \\boxed{42} "
    "dollars.",
    "The answer is 42. She fills 84 / 6 = 14 bags. They bring in 14 * 3 dollars. So she earns \\boxed{42} dollars.",
]


@pytest.mark.parametrize("solution", SOLUTIONS)
def test_a_worked_solution_is_no_chain_of_thought(solution):
    assert cut(solution) == ("no_reasoning", solution)
    assert Cleaner(answer_first="excise")({"question": [QUESTION], "response": [solution]}) == {}


def test_naming_a_column_as_reasoning_is_evidence_enough():
    result = HCCCutter(reasoning_column="work")({"question": [QUESTION], "work": SOLUTIONS[1:2]})
    assert result["hcc_status"] == ["cut"]


def test_a_given_answer_inside_tags_is_flagged_and_stays():
    response = think(f"The hint says <answer>42</answer> here. {WHOLE}")
    result = afr({"question": [QUESTION], "response": [response]})
    assert (result["afr_given"], result["afr_status"], result["afr_response"]) == (
        [True],
        ["unknown_markup"],
        [response],
    )


def test_the_function_that_deletes_refuses_markup():
    with pytest.raises(ValueError, match="tried to delete the markup '</x>'"):
        delete_spans("One. Two</x>.", [Span(4, 13)])


names = st.from_regex(r"[A-Za-z][A-Za-z0-9_]{1,12}", fullmatch=True)
FORMS = ["<{}>", "</{}>", "<{}/>", '<{} id="a. B">', "<|{}|>", "<｜{}｜>", "[/{}x]", "◁{}▷", '{{"{}": 1}}', "\nUser:"]
markup = st.builds(str.format, st.sampled_from(FORMS), names)
prose = st.sampled_from(
    ["Wait, let me see. ", "So x = 12. ", "Hmm, is it?\n\n", "The answer is 12. ", "So \\boxed{12}. "]
)
pairs = st.sampled_from([("", ""), ("<think>", "</think>"), ("", "</think>")]) | names.map(
    lambda n: (f"<{n}>", f"</{n}>")
)


@given(pairs, st.lists(prose | prose | markup, min_size=2, max_size=14), st.lists(prose | markup, max_size=3))
def test_no_cut_at_any_sentence_deletes_markup(pair, reasoning, reply):
    response = pair[0] + "One. Two. " + "".join(reasoning) + pair[1] + "".join(reply) + "So \\boxed{12}."
    trace = parse_trace("Q", response)
    assume(isinstance(trace, Trace))
    count = len(trace.sentences)
    pieces = [piece for piece in (*pair, *reasoning, *reply) if piece and not piece[-1].isspace()]
    for last in range(count):
        kept = Cut.after(last, trace, np.full(count, 1 / count), np.ones(count)).response
        assert [kept.count(piece) for piece in pieces] == [response.count(piece) for piece in pieces]


@pytest.fixture(scope="module")
def bold(make_tiny_model):
    return Cleaner(HCCCutter(make_tiny_model(), risk=0.9))


@settings(max_examples=40)
@given(
    st.lists(st.text('ab "\\/\n\té中🙂', max_size=8).map("Step {} ends. ".format), min_size=5, max_size=8),
    st.booleans(),
)
def test_a_chat_stored_as_json_is_cut_as_the_chat_itself_is(bold, steps, is_ascii):
    def stored(messages):
        return json.dumps({"messages": messages, "tools": []}, ensure_ascii=is_ascii, indent=1).replace("/", "\\/")

    messages = [*chat(think("".join(steps).strip())), turn("user", "Thanks. Again?"), turn("assistant", "Yes. 42.")]
    expected = bold({"messages": [messages]}).get("messages", [messages])[0]
    assert bold({"messages": [stored(messages)]}).get("messages", [stored(messages)]) == [stored(expected)]
