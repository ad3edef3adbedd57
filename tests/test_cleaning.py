"""`clean_dataset`: every trace and every copy is cut, and nothing else changes."""

import datetime
import json

import pytest
from corpora import CORPORA, KEPT, QUESTION, REPLY, WHOLE, chat, jsonl, numbered, other, think, turn
from datasets import ClassLabel, Dataset, DatasetDict, load_dataset
from datasets.fingerprint import Hasher
from hypothesis import given, settings
from hypothesis import strategies as st

from hcc_datasets import Cleaner, HCCCutter, HCCError, clean_dataset, hcc_cut
from hcc_datasets.columns.numpy_head import NumpyHead

pytestmark = pytest.mark.filterwarnings("ignore:The column")
PLAIN = CORPORA["plain"].make


def cleaned(rows, **options):
    return clean_dataset(Dataset.from_list(rows), **options).to_list()


@pytest.mark.parametrize("name", CORPORA)
def test_every_trace_and_copy_is_cut_and_nothing_else_changes(name):
    source = Dataset.from_list([CORPORA[name].make(WHOLE)])
    result = clean_dataset(source)
    assert result.to_list() == Dataset.from_list([CORPORA[name].make(KEPT)]).to_list()
    assert result.features == source.features


def test_earlier_answers_in_a_chat_prompt_are_cut_too():
    def make(text):
        return {"prompt": [*chat(think(other(text))), turn("user", QUESTION)], "completion": chat(think(text))[1:]}

    assert cleaned([make(WHOLE)]) == [make(KEPT)]


def test_a_question_that_quotes_the_trace_stays():
    row = {"question": f"{QUESTION} Check this: {WHOLE}", "response": think(WHOLE)}
    assert cleaned([row])[0]["question"] == row["question"]


def test_identical_copies_are_computed_once(monkeypatch):
    read, estimate = [], NumpyHead.estimate
    monkeypatch.setattr(NumpyHead, "estimate", lambda self, *traces: read.extend(traces[0]) or estimate(self, *traces))
    cleaned([CORPORA["OpenR1-Math-220k"].make(WHOLE)] * 3)
    assert len(read) == 2


def test_the_record_says_what_was_deleted_where():
    source = CORPORA["AM-DeepSeek-R1-Distilled-1.4M"].make(WHOLE)
    record = cleaned([source], record_column="record")[0]["record"]
    [trace], [copy] = record["traces"], record["copies"]
    assert (record["status"], trace["path"], copy["path"]) == (
        "cut",
        "messages[1].content",
        "messages[1].info.think_content",
    )
    assert copy["deleted"] == [{"start": len(KEPT), "end": len(WHOLE)}]
    assert source["messages"][1]["content"][slice(*trace["deleted"][0].values())] == WHOLE[len(KEPT) :]
    direct = hcc_cut({"messages": [source["messages"]]})
    assert (record["confidence"], record["removed_tokens"]) == (
        *direct["hcc_confidence"],
        *direct["hcc_removed_tokens"],
    )


def test_bad_rows_pass_through_with_their_reasons():
    responses = [None, "", "<think>It starts. It", "Hello!", think(WHOLE)]
    rows = cleaned([{"question": QUESTION, "response": text} for text in responses], record_column="record")
    assert [row["response"] for row in rows] == [*responses[:-1], think(KEPT)]
    assert [row["record"]["status"] for row in rows] == ["missing", "empty", "unclosed", "no_reasoning", "cut"]


def test_only_cuts_the_selected_rows():
    rows = [
        {**PLAIN(WHOLE), "domain": name, "ok": ok} for name, ok in [("a", True), ("b", True), ("a", False), ("c", True)]
    ]
    result = cleaned(rows, only={"Domain": ["a", "b"], "ok": "true"}, record_column="record")
    assert [row["record"]["status"] for row in result] == ["cut", "cut", "not_selected", "not_selected"]
    assert [row["response"] for row in result] == [think(KEPT)] * 2 + [think(WHOLE)] * 2
    with pytest.warns(UserWarning, match="No row has the values"):
        cleaned(rows, only=["domain=A"])
    with pytest.raises(HCCError, match="no column 'topic'"):
        cleaned(rows, only={"topic": "a"})


def test_programming_tasks_pass_through_unless_asked_for():
    program = {"question": QUESTION, "response": f"{WHOLE}</think>```python\nprint(42)\n```", "domain": None}
    rows = [program, {**program, "response": think(WHOLE), "domain": "code"}]
    with pytest.warns(UserWarning, match="2 programming tasks"):
        assert cleaned(rows) == rows
    assert cleaned(rows, programming=True)[1]["response"] == think(KEPT)


def test_token_counts_are_flagged_or_recounted(tokenizer):
    row = {"messages": chat(think(WHOLE)), "num_tokens": 1, "generated_token_count": 1, "prompt_tokens": 1}
    with pytest.warns(UserWarning, match="'num_tokens' counts tokens of the uncut text"):
        assert cleaned([row])[0]["num_tokens"] == 1
    [result] = cleaned([row], tokenizer=tokenizer, record_column="record")
    question, response, whole, kept = (len(tokenizer.encode(text)) for text in (QUESTION, think(KEPT), WHOLE, KEPT))
    assert (result["num_tokens"], result["generated_token_count"]) == (question + response, response)
    assert (result["prompt_tokens"], result["record"]["removed_tokens"]) == (1, whole - kept)


def test_token_ids_of_the_uncut_text_are_flagged():
    with pytest.warns(UserWarning, match="trl would train on it"):
        cleaned([{**PLAIN(WHOLE), "input_ids": [1, 2]}])


def test_long_traces_are_cut_and_counted(make_tiny_model):
    model = make_tiny_model(calibration={"curve": [0.5] * 99, "longest_characters": 100})
    with pytest.warns(UserWarning, match="3 rows hold a trace longer"):
        assert cleaned(numbered(3), cutter=model) != numbered(3)


def test_types_formats_and_splits_stay():
    row = {**PLAIN(WHOLE), "label": 1, "when": datetime.datetime(2020, 1, 2), "raw": b"\xff"}
    ds = Dataset.from_list([row]).cast_column("label", ClassLabel(names=["no", "yes"])).with_format("numpy", ["label"])
    result = clean_dataset(DatasetDict(a=ds, empty=ds.select([])))
    assert (result["a"].features, result["a"].format, len(result["empty"])) == (ds.features, ds.format, 0)
    assert result["a"].with_format(None)[0] == {**row, "response": think(KEPT)}


@pytest.mark.parametrize("streaming", [False, True])
def test_turns_with_differing_keys_keep_their_keys_and_values(tmp_path, streaming):
    def make(text):
        return {"messages": chat(REPLY, reasoning_content=text, gold="025")}

    (tmp_path / "chat.jsonl").write_text(jsonl([make(WHOLE)]))
    ds = load_dataset("json", data_files=str(tmp_path / "chat.jsonl"), split="train", streaming=streaming)
    # Older versions of datasets fill in the missing keys with None when they load the file.
    assert repr(list(clean_dataset(ds))) == repr(list(ds)).replace(repr(WHOLE), repr(KEPT)) != repr(list(ds))


def test_a_stream_is_cleaned_as_it_is_read():
    stream = Dataset.from_list([PLAIN(WHOLE)] * 2).to_iterable_dataset()
    for source in (stream, stream.map(dict)):
        result = clean_dataset(source)
        assert (list(result), result.features) == ([PLAIN(KEPT)] * 2, source.features)


def test_the_cache_key_is_stable_and_follows_the_options(tiny_backbone):
    used = Cleaner(tokenizer=tiny_backbone)
    used({name: [value] for name, value in PLAIN(WHOLE).items()})
    assert Hasher.hash(used) == Hasher.hash(Cleaner(tokenizer=tiny_backbone)) != Hasher.hash(Cleaner(risk=0.1))


def test_what_is_no_dataset_is_refused():
    with pytest.raises(HCCError, match="load_dataset"):
        clean_dataset("me/corpus")
    with pytest.raises(HCCError, match="Give risk to the HCCCutter"):
        Cleaner(hcc_cut, risk=0.1)


@pytest.fixture(scope="module")
def bold(make_tiny_model):
    return Cleaner(HCCCutter(make_tiny_model(), risk=0.9))


@settings(max_examples=40)
@given(st.lists(st.text('ab "\\\n\r\té中$', max_size=8).map("Step {} ends. ".format), min_size=3, max_size=8))
def test_copies_in_any_spelling_stay_equal_and_valid(bold, steps):
    text = "".join(steps).strip()
    row = {"question": "Q", "response": think(text), "bare": text, "raw": json.dumps([text]), "python": repr([text])}
    result = {**row, **{name: value for name, [value] in bold({k: [v] for k, v in row.items()}).items()}}
    assert text.startswith(result["bare"])
    assert (result["response"], json.loads(result["raw"])) == (think(result["bare"]), [result["bare"]])
    assert eval(result["python"]) == [result["bare"]]
