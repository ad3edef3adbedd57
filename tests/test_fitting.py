"""`--max-length`: only rows that do not fit are cut, and only so that they do."""

import copy
import json

import pytest
from corpora import CORPORA, KEPT, QUESTION, REPLY, WHOLE, chat, jsonl, think, turn
from datasets import Dataset, load_dataset
from hypothesis import given, settings
from hypothesis import strategies as st

from hcc_datasets import Cleaner, HCCError, clean_dataset

CHECK = "\n\nLet me check that {} bags give {} dollars. The other {} give {}, so the sum is 42."
LONGER = WHOLE + "".join(CHECK.format(n, 3 * n, 14 - n, 42 - 3 * n) for n in (2, 5, 8, 11))
PADDED = "She sells rolls at the market on every day of the week. " * 40 + WHOLE
DROPS_REASONING = "{% for m in messages %}[{{ m.role }}]{{ m.content.split('</think>')[-1] }}{% endfor %}"


def length(tokenizer, messages):
    return len(tokenizer(tokenizer.apply_chat_template(messages, tokenize=False))["input_ids"])


def fitted(rows, tokenizer, max_length):
    """This bypasses `map`, which takes half a second to hash a tokenizer."""
    results = Cleaner(tokenizer=tokenizer, max_length=max_length).clean(rows)
    return [{**row, **result.changed, "r": result.record} for row, result in zip(rows, results, strict=True)]


@settings(max_examples=40)
@given(slack=st.integers(-5, 260))
def test_a_row_fits_with_as_much_kept_as_there_is_room_for(tokenizer, slack):
    shortest, whole = (length(tokenizer, chat(think(text))) for text in (KEPT, LONGER))
    [row] = fitted([{"messages": chat(think(LONGER))}], tokenizer, limit := shortest + slack)
    kept = row["messages"][1]["content"].removeprefix("<think>\n").partition("\n</think>")[0]
    assert row["messages"] == chat(think(kept))
    if shortest <= limit < whole:
        assert (row["r"]["status"], LONGER[: len(kept)]) == ("cut", kept)
        assert max(shortest, limit - 60) <= length(tokenizer, row["messages"]) <= limit
    else:
        assert (row["r"]["status"], kept) == ("does_not_fit" if slack < 0 else "fits", LONGER)


def test_the_limit_is_exact_and_counts_every_turn(tokenizer):
    messages = [turn("system", "Be careful. " * 20), *chat("Hello."), *chat(think(WHOLE))]
    size = length(tokenizer, messages)
    assert [fitted([{"messages": messages}], tokenizer, n)[0]["r"]["fit"] for n in (size, size - 1)] == [
        "fits",
        "rescued",
    ]


@pytest.mark.parametrize("name", CORPORA)
def test_any_layout(tokenizer, name):
    row = CORPORA[name].make(LONGER)
    [untouched], [rescued] = (fitted([row], tokenizer, limit) for limit in (5000, 330))
    assert untouched.pop("r")["fit"] == "fits"
    assert untouched == row
    assert rescued["r"]["fit"] == "rescued"


@pytest.mark.parametrize("messages", [chat(think(LONGER)), chat(REPLY, reasoning_content=LONGER)])
def test_reasoning_counts_even_if_the_template_drops_it(tokenizer, messages):
    student = copy.copy(tokenizer)
    student.chat_template = DROPS_REASONING
    assert length(student, messages) < 100
    assert fitted([{"messages": messages}], student, 200)[0]["r"]["fit"] == "rescued"


def test_tool_calls_and_tool_definitions_take_room(tokenizer):
    calling = [turn("user", PADDED), turn("assistant", None, tool_calls=[{"name": "add"}])]
    assert (
        fitted([{"messages": calling}, {"messages": chat(think(WHOLE))}], tokenizer, 300)[0]["r"]["fit"] == "too_long"
    )
    student = copy.copy(tokenizer)
    student.chat_template = "{{ tools }}{% for m in messages %}{{ m.content }}{% endfor %}"
    rows = [{"messages": chat(think(WHOLE)), "tools": json.dumps([{"about": text}])} for text in ("Adds.", PADDED)]
    assert [row["r"]["fit"] for row in fitted(rows, student, 300)] == ["fits", "too_long"]


@pytest.mark.parametrize("drops", [False, True])
def test_the_command_counts_all_three(hcc, tokenizer, tmp_path, drops):
    texts = [think(WHOLE), think(LONGER), think(PADDED), "<think>" + PADDED]
    (tmp_path / "in.jsonl").write_text(jsonl({"question": QUESTION, "response": text} for text in texts))
    flags = ["--tokenizer", tokenizer.name_or_path, "--max-length", length(tokenizer, chat(texts[0]))]
    said = hcc("clean", "in.jsonl", "--output", "out", *flags, *["--drop-too-long"] * drops)
    for text in (said, (tmp_path / "out/README.md").read_text()):
        assert "1 rows fit as they were, 1 were cut to fit, and 2 are too long" in text
    assert list(load_dataset("out")["train"]["response"]) == [texts[0], texts[0], *texts[2:] * (not drops)]
    if drops:
        assert list(load_dataset("parquet", data_dir="out/dropped")["train"]["response"]) == texts[2:]

    assert "25.0% (" in hcc("audit", "in.jsonl", "--output", "audit", "--diagnose", 0, *flags)
    context = json.loads((tmp_path / "audit/summary.json").read_text())["context"]
    assert (context["fit_before"]["value"], context["fit_after"]["value"]) == (0.25, 0.5)
    assert "Fitting the context" in (tmp_path / "audit/report.html").read_text()


def test_dropping_in_memory(tokenizer):
    ds = Dataset.from_list([{"messages": chat(think(text))} for text in (PADDED, KEPT)])
    assert clean_dataset(ds, tokenizer=tokenizer, max_length=300, drop_too_long=True).to_list() == ds.to_list()[1:]


def test_refusals(tokenizer):
    ds, bare = Dataset.from_list([{"messages": chat(think(WHOLE))}]), copy.copy(tokenizer)
    bare.chat_template = None
    for options, message in [
        ({"max_length": 100}, "--tokenizer"),
        ({"drop_too_long": True}, "--max-length"),
        ({"max_length": 0, "tokenizer": tokenizer}, "positive"),
        ({"max_length": 100, "tokenizer": bare}, "no chat template"),
    ]:
        with pytest.raises(HCCError, match=message):
            clean_dataset(ds, **options)
