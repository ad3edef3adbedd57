"""Finding questions and traces in a row, with no flags."""

import pytest
from corpora import CORPORA, KEPT, QUESTION, REFERENCE, REPLY, WHOLE, chat, other, think, turn
from datasets import Dataset

from hcc_datasets import HCCError, Segmenter, hcc_cut, segment
from hcc_datasets.layouts.detection import Columns
from hcc_datasets.layouts.gold import describe_columns, find_gold
from hcc_datasets.rows import spell


def main(row, index=None, **columns):
    return Columns(**columns).detect([row]).main(row, index)


@pytest.mark.parametrize("name", CORPORA)
def test_the_trace_that_a_trainer_would_use(name):
    exchange = main(CORPORA[name].make(WHOLE))
    trace = exchange.parse()
    assert (spell(exchange.path), trace.question, trace.answer) == (CORPORA[name].main, QUESTION, "42")
    assert trace.reasoning.startswith(WHOLE)


@pytest.mark.parametrize("name", CORPORA)
def test_the_map_functions_read_every_layout(name):
    ds = Dataset.from_list([CORPORA[name].make(WHOLE)])
    [row] = ds.map(hcc_cut, batched=True).map(segment, batched=True)
    assert row["hcc_response"] == main(CORPORA[name].make(KEPT)).response
    assert row["hcc_cut_end"] in row["hcc_sentence_ends"]


def test_trace_index_picks_another_trace_of_the_column():
    row = {"problem": QUESTION, "generations": ["a</think>1", "b</think>2"]}
    assert [main(row, index).response for index in (None, 1, -2, 2)] == ["a</think>1", "b</think>2", "a</think>1", None]


def test_a_chat_gives_its_last_assistant_turn_and_the_question_before_it():
    turns = [turn("system", "s"), turn("user", "q1"), turn("assistant", "a1"), turn("User", "q2"), turn("GPT", "a2")]
    rows = [{"messages": value} for value in ([*turns, turn("user", "q3")], turns[:2], None, [], [None])]
    layout = Columns().detect(rows)
    assert [layout.main(row).response for row in rows] == ["a2", None, None, None, None]
    assert layout.main(rows[0]).question == "q2"


def test_named_columns_override_what_is_detected():
    row = {"question": "q", "response": "r", "task": QUESTION, "scratch": WHOLE, "said": REPLY}
    trace = main(row, question="task", responses=("said",), reasoning="scratch").parse()
    assert (trace.question, trace.reasoning, trace.reply) == (QUESTION, WHOLE, REPLY)


def test_tags_find_a_trace_under_any_name():
    assert main({"question": QUESTION, "teacher": think(WHOLE), "note": REFERENCE}).path == ("teacher",)


@pytest.mark.parametrize(
    ("row", "status"),
    [
        ({"input": [turn("user", QUESTION)], "output": REFERENCE, "reasoning": "off"}, "no_reasoning"),
        ({"input": "-", "output": think(WHOLE)}, "no_prompt"),
        ({"messages": chat("", reasoning_content=WHOLE)}, "unclosed"),
        ({"messages": chat([{"type": "thinking", "thinking": WHOLE, "closed": False}])}, "unclosed"),
        ({"problem": QUESTION, "generated_solution": None}, "missing"),
        ({"problem": QUESTION, "generations": []}, "missing"),
        ({"messages": chat(None)[:1], "reasoning": "", "answer": REPLY}, "no_reasoning"),
    ],
)
def test_rows_that_their_layout_rules_out(row, status):
    assert main(row).parse().value == status


def test_what_was_detected_is_said():
    rows = [CORPORA["OpenR1-Math-220k"].make(WHOLE)]
    said = Columns().detect(rows).describe(rows)
    assert said == "traces in messages[].content, generations[]; questions in the user's turns and problem"


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({"text": ["t"], "id": [1]}, "no trace among the columns text, id.*response_column="),
        ({"problem": [QUESTION], "solution": [REFERENCE]}, "solution could as well be a reference"),
        ({"question": ["q"], "a": [think(WHOLE)], "b": [think(other(WHOLE))]}, "a and b each hold traces"),
        ({"response": ["r"]}, "no question among.*question_column="),
        ({"question": ["q"], "Response": ["r"], "RESPONSE": ["r"]}, "could each be the response"),
        ({"messages": [[{"who": "human", "said": "q"}]]}, "'role' and a 'content'"),
        ({"question": "q", "response": "r"}, "batched=True"),
        ({"question": None, "response": None}, "batched=True"),
        ({"messages": [turn("user", "q")]}, "batched=True"),
    ],
)
def test_a_source_that_cannot_be_read_names_the_fix(batch, message):
    with pytest.raises(HCCError, match=message):
        hcc_cut(batch)


def test_a_named_column_must_exist():
    with pytest.raises(HCCError, match=r"no column 'trace'. Name one of: response"):
        Segmenter(response_column="trace")({"response": ["r"]})


def test_an_empty_batch_gives_empty_columns():
    assert hcc_cut({"question": [], "response": []})["hcc_status"] == []


@pytest.mark.parametrize("column", ["r1_trace", "teacher"])
def test_a_row_reads_the_same_alone_and_beside_others(column):
    row = {"question": QUESTION, "answer": "42", "solution": f"{WHOLE} {REPLY}"}
    ds = Dataset.from_list([{**row, column: None}, {**row, column: think(WHOLE)}, {**row, column: ""}])
    for size in (1, 3):
        assert ds.map(hcc_cut, batched=True, batch_size=size)["hcc_status"][:] == ["missing", "cut", "empty"]


def test_an_empty_column_that_describes_the_row_is_no_missing_trace():
    assert main({**CORPORA["LIMO"].make(WHOLE), "difficulty": None, "task_id": ""}).path == ("solution",)


def test_a_failed_request_in_a_batch_file_is_missing():
    row = {"question": QUESTION, "response": {"status_code": 500, "body": {"error": {"message": "Busy"}}}}
    assert main(row).parse().value == "missing"


def test_an_answer_column_beside_a_whole_response_is_gold():
    row = {"question": QUESTION, "cot": think(WHOLE), "answer": "42"}
    assert describe_columns(Columns().detect([row]), [row]).endswith("questions in question; gold answers in answer")


ANSWERED = {"role": "model", "parts": [{"text": WHOLE, "thought": True}, {"text": REPLY}]}


@pytest.mark.parametrize(
    "row",
    [
        {"question": QUESTION, "model_reasoning": WHOLE, "response": REPLY},
        {"question": QUESTION, "reasoning": WHOLE, "model_response": REPLY, "answer": "42"},
        {"user": QUESTION, "reasoning": WHOLE, "assistant": REPLY},
        {"messages": [*chat(WHOLE, channel="analysis"), turn("assistant", REPLY, channel="final")]},
        {"question": QUESTION, "response": {"candidates": [{"content": ANSWERED}]}},
        {"question": QUESTION, "response": {"choices": [{"text": think(WHOLE)}]}},
        {"body": {"messages": chat("")[:1]}, "response": {"body": {"choices": [{"message": chat(think(WHOLE))[1]}]}}},
    ],
)
def test_other_ways_to_store_reasoning_and_reply(row):
    trace = main(row).parse()
    assert (trace.question, trace.reasoning, trace.reply) == (QUESTION, WHOLE, REPLY)


def test_a_solution_beside_an_unnamed_chain_of_thought_is_not_taken_for_the_trace():
    with pytest.raises(HCCError, match="could as well be a reference"):
        main({**CORPORA["LIMO"].make(WHOLE), "r1": f"{WHOLE} {REPLY}"})


@pytest.mark.parametrize("name", ["ground_truth", "correct_answer"])
def test_a_models_own_answer_is_not_gold_beside_a_known_one(name):
    assert find_gold({"final_answer": "41", "answer": "41", name: "42"}) == ("42", name)


@pytest.mark.parametrize(("answer", "correct"), [("42", True), ("B", "Paris")])
def test_a_verdict_or_an_options_text_is_not_gold(answer, correct):
    assert find_gold({"answer": answer, "correct_answer": correct}) == (answer, "answer")


@pytest.mark.parametrize("name", ["judge_reasoning", "llm_reasoning"])
def test_a_judges_notes_are_not_the_reasoning(name):
    assert main({"question": QUESTION, name: "It is right.", "response": f"{WHOLE} {REPLY}"}).path == ("response",)
