"""`cut` on a string, a chat or a list of them, and `model.cut`."""

import math
import subprocess
import sys

import pandas as pd
import pytest
from corpora import CORPORA, KEPT, QUESTION, REPLY, WHOLE, chat, sharegpt, think, turn
from datasets import Dataset
from transformers import AutoModel

from hcc_datasets import HCCCutter, HCCError, cut, hcc_cut


def test_it_equals_what_map_gives(samples):
    mapped = Dataset.from_list(samples).map(hcc_cut, batched=True)
    for row in mapped:
        result = cut(row["question"], row["response"])
        for name in ("response", "status", "cut_end", "removed_tokens"):
            assert getattr(result, name) == row[f"hcc_{name}"]
        assert result.confidence == pytest.approx(row["hcc_confidence"], abs=1e-5, nan_ok=True)
        assert len(result.response) + len(result.removed) == len(row["response"])


@pytest.mark.parametrize("make", [chat, sharegpt])
def test_a_chat_comes_back_as_a_chat_and_is_not_changed(make):
    given = make(think(WHOLE))
    for result in (cut(given), cut(messages=given)):
        assert (result.response, result.messages) == (think(KEPT), make(think(KEPT)))
    assert given == make(think(WHOLE))


def test_reasoning_in_a_field_of_its_own():
    assert cut(chat(REPLY, reasoning_content=WHOLE)).messages == chat(REPLY, reasoning_content=KEPT)


ROWS = [{"question": QUESTION, "response": think(WHOLE)}, {"question": QUESTION, "response": None}]


@pytest.mark.parametrize(
    "arguments",
    [
        ([QUESTION] * 2, [think(WHOLE), None]),
        (QUESTION, (think(WHOLE), None)),
        ([chat(think(WHOLE)), chat(None)],),
        (ROWS,),
        (pd.DataFrame(ROWS),),
        (pd.DataFrame(ROWS)["question"], pd.DataFrame(ROWS)["response"]),
        (Dataset.from_list(ROWS),),
    ],
)
def test_lists(arguments):
    assert [result.status for result in cut(*arguments)] == ["cut", "missing"]


@pytest.mark.parametrize("name", CORPORA)
def test_a_row_in_any_layout(name):
    result = cut(CORPORA[name].make(WHOLE))
    assert result.status == "cut"
    assert "double-check" not in result.response


def test_what_is_left_alone():
    result = cut(QUESTION, "<think>It never ends")
    assert (result.status, result.response, result.removed, result.cut_end) == ("unclosed", result.original, "", -1)
    assert math.isnan(result.confidence)
    assert (cut([]), cut([], [])) == ([], [])
    assert cut([turn("user", QUESTION)]).status == "missing"


def test_it_shows_as_a_diff_in_which_the_trace_stays_text():
    result = cut(QUESTION, think(f"{WHOLE} Indeed 41 < 42 & 42 > 41."))
    assert "\n- Wait, let me double-check." in str(result)
    assert f"\n  {REPLY}" in str(result)
    assert "41 &lt; 42 &amp; 42 &gt; 41.</del>" in result._repr_html_()
    assert "<think>" not in result._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((think(WHOLE),), "together with its question"), ((["a", "b"], ["c"]), "2 questions"), ((["a"], "b"), "list of")],
)
def test_refusals(arguments, message):
    with pytest.raises(HCCError, match=message):
        cut(*arguments)


def test_a_cutter_and_a_model_cut_too(tmp_path):
    assert HCCCutter(risk=0.05).cut(QUESTION, think(WHOLE)).response == think(KEPT)
    hcc_cut.model.save_pretrained(tmp_path)
    model = AutoModel.from_pretrained(tmp_path)
    assert model.cut(QUESTION, think(WHOLE)).response == model.cut(chat(think(WHOLE))).response == think(KEPT)
    assert "double-check" in model.cut(QUESTION, think(WHOLE), keep_check=True).response


@pytest.mark.slow
def test_a_model_from_the_hubs_code_cuts_or_says_what_to_install(tmp_path):
    hcc_cut.model.save_pretrained(tmp_path / "cutter")
    code = f"""
import sys
from transformers import AutoModel
sys.modules["hcc_datasets"] = None
model = AutoModel.from_pretrained("cutter", trust_remote_code=True)
try:
    model.cut("Q", "R")
except ImportError as error:
    print(error)
del sys.modules["hcc_datasets"]
print(model.cut({QUESTION!r}, {think(WHOLE)!r}).response)
"""
    said = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert "pip install" in said
    assert said.endswith(think(KEPT) + "\n")


def test_a_row_without_a_trace_among_others_is_missing_as_in_map():
    rows = [{"question": QUESTION, "answer": text} for text in (think(WHOLE), "42")]
    assert [each.status for each in cut(rows)] == Dataset.from_list(rows).map(hcc_cut, batched=True)["hcc_status"][:]


def test_a_slice_of_a_dataset_is_a_list_of_rows():
    ds = Dataset.from_list([{"question": QUESTION, "response": think(text)} for text in (WHOLE, KEPT)])
    assert [each.status for each in cut(ds[:2])] == ["cut", "unchanged"]
