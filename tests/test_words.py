"""Word codes, the search for an answer in them, and the features that are built on both."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcc_datasets.traces.answers.search import find_matches, stated_answer
from hcc_datasets.traces.features import compute_features, feature_names
from hcc_datasets.traces.features.by_words import word_features
from hcc_datasets.traces.trace import parse_trace
from hcc_datasets.traces.words import Words
from hcc_datasets.training.augment import without_box


def trace_of(reasoning, reply, question="What is it?"):
    return parse_trace(question, f"<think>{reasoning}</think>{reply}")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (r"\dfrac{3}{32}", "3/32"),
        (r"1{,}200.50", "1200.5"),
        (r"2\sqrt{3}\pi", "2 * sqrt(3) * π"),
        ("x² − Seven", "x^2 - 7"),
        ("４２", "42.0"),
        (r"\left( 90^\circ \right)", "90"),
    ],
)
def test_spellings_share_their_codes(one, other):
    words = Words.of([one, other]).content
    assert words.text(0).codes.tolist() == words.text(1).codes.tolist() != []


@pytest.mark.parametrize(
    ("reply", "text", "form"),
    [
        (r"(a) \boxed{3} and (b) \boxed{4}", "3; 4", "box"),
        ("So the answer is 18.", "18", "statement"),
        ("**Step 1**: add.\n\n**Final result**\n\n12 kg", "12 kg", "heading"),
        ("先算总价。\n\n答：应找回**8**元。祝你好运！", "8", "heading"),
        ("She has **42 rolls**. Check: **14** bags.", "42 rolls", "bold"),
        ("It is 6 * 7. She has 42 rolls. I hope this helps!", "She has 42 rolls", "none"),
    ],
)
def test_the_answer_is_found_however_it_is_marked(reply, text, form):
    assert stated_answer(trace_of("One. Two.", reply))[:2] == (text, form)


@pytest.mark.parametrize(
    ("reply", "hit", "miss"),
    [
        (r"\boxed{12}", "That makes twelve", "That makes 120, or 0.12"),
        (r"\boxed{\frac{3}{8}}", "That makes 0.375", "That makes 3 + 8"),
        (r"\boxed{5.8 \text{ cm}}", "That makes 5.83", "That makes 5.9"),
        (r"\boxed{1000}", "That makes 999.8", "That makes 1001"),
        ("The answer is A.", "So A is right", "A student may think so"),
        ("小林一共走了**120英里**。", "一共是120英里", "一共是20英里"),
    ],
)
def test_a_mention_is_told_from_a_look_alike(reply, hit, miss):
    assert find_matches(trace_of(f"{miss}\n{hit}", reply)).reached.any(1).tolist() == [False, True]


def test_the_features_follow_what_the_reply_retells():
    trace = trace_of("Take 17 and 23. Their product is 391. Check it by 400 - 9.", r"From 17 and 23, \boxed{391}.")
    cues = word_features(trace)
    assert cues["numbers_reply_so_far"].tolist() == pytest.approx([2 / 3, 1, 1])
    assert cues["match_result"].tolist() == [0, 1, 0]
    assert cues["mood_check"].tolist() == [0, 0, 1]


FRAGMENTS = [
    "$",
    "\\boxed{",
    "}",
    "\0",
    "\n",
    ". ",
    "1.2.3",
    "0",
    "1/0",
    "９",
    "²",
    "٣",
    "½",
    "答：",
    "**",
    "=",
    ",",
    "A",
]
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=6), max_size=12).map("".join)


@given(texts, texts, texts)
def test_any_text_gives_finite_features_for_every_sentence(question, reasoning, reply):
    trace, names = trace_of(f". {reasoning}", f"{reply}.", f"?{question}"), feature_names(word_features)
    table = compute_features(trace, names)
    assert table.shape == (len(trace.sentences), len(names))
    assert np.isfinite(table).all()


def test_hiding_the_box_keeps_the_sentences_and_the_value():
    trace = trace_of(r"It is 6 * 7. So \boxed{42}.", r"She has \boxed{42} rolls.")
    hidden = without_box(trace)
    assert "boxed" not in hidden.reasoning + hidden.reply
    assert hidden.sentences == trace.sentences
    assert find_matches(hidden).reached.any(1).tolist() == [False, True]


def test_a_fraction_in_one_character_is_that_fraction():
    assert Words.of(["½ of 1¾"]).codes.tolist() == Words.of(["1/2 of 1 3/4"]).codes.tolist()
