import pytest

from hcc_datasets.traces.answers.marked import final_answer, last_box
from hcc_datasets.traces.answers.spelling import is_mentioned
from hcc_datasets.traces.features import compute_features, feature_names
from hcc_datasets.traces.features.by_patterns import pattern_features
from hcc_datasets.traces.trace import parse_trace


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (r"\boxed{1} then \boxed{\frac{a}{b^{2}}}.", r"\frac{a}{b^{2}}"),
        (r"\boxed{5} and an empty \boxed{ }", "5"),
        (r"\boxed{5} and an open \boxed{\frac{1}{2}", "5"),
        (r"\boxed{\{1, 2\}}", r"\{1, 2\}"),
        (r"\boxed{\left\{ x \right.}", r"\left\{ x \right."),
        (r"\boxed{x = \boxed{3}}", r"x = \boxed{3}"),
        (r"a stray { then \boxed {7}", "7"),
        (r"\boxed{ never closed, then \fbox{8}", "8"),
    ],
)
def test_last_box(text, answer):
    assert last_box(text).text == answer


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("So the answer is 3.5. Done.", "3.5"),
        ("FINAL ANSWER: C", "C"),
        ("**Answer:**\n\n**12 cm**", "12 cm"),
        ("The answer is <ANSWER>2</ANSWER>", "2"),
        ("She has 18.\n#### 18", "18"),
        ("所以答案是7。", "7"),
        (r"\boxed{4}. The answer is above.", "4"),
    ],
)
def test_answers_in_words(text, answer):
    assert final_answer(text).text == answer


@pytest.mark.parametrize("text", ["", r"Put it in \boxed{}.", "The answer isn't clear.", "#### 1\nA heading."])
def test_no_answer(text):
    assert final_answer(text) is None


@pytest.mark.parametrize(
    ("answer", "text", "expected"),
    [
        (r"\dfrac{3}{32}", "which simplifies to 3/32.", True),
        (r"\frac12", r"it is $\frac{1}{2}$", True),
        ("27648", "that is 27,648.", True),
        (r"2\sqrt{3}", "so 2*sqrt(3) it is", True),
        (r"4\pi", "the area is 4π", True),
        (r"60^\circ", "the angle is 60°", True),
        (r"5\text{ cm}", "so x = 5.", True),
        ("x = -2, y = 3", "y is 3 and x is −2", True),
        ("x^2", "that gives x²", True),
        ("18", "$18.00 in all", True),
        ("0.07000", "so 0.07.", True),
        ("3", "That gives three numbers.", True),
        (r"\begin{pmatrix} -7 \\ 16 \end{pmatrix}", "v = (-7, 16)", True),
        ("12", "we get 120", False),
        ("12", "we get 0.12", False),
        ("12", "we get 12/5", False),
        ("no", "note this", False),
        ("2, 3", "only 2", False),
    ],
)
def test_mentions(answer, text, expected):
    assert is_mentioned(answer, text) is expected


def test_cues_follow_the_traces_own_answer():
    trace = parse_trace("Add 5 and 7.", r"We have 120 ways. So 5 + 7 = 12. Wait. Yes, 12 is right.</think>\boxed{12}")
    cues = pattern_features(trace)
    assert cues["mention"].tolist() == [0, 1, 0, 1]
    assert cues["mention_first"].tolist() == [0, 1, 0, 0]
    assert cues["mention_share"].tolist() == [0, 0.5, 0.5, 1]
    assert cues["result"].tolist() == [0, 1, 0, 0]
    assert cues["doubt"].tolist() == [0, 0, 1, 0]
    assert cues["new_figures"].tolist() == pytest.approx([1, 1 / 3, 0, 0])


def test_an_option_is_mentioned_by_its_letter_or_its_text():
    trace = parse_trace("Which?\nA. 75 mL\nB. 90 mL", "A litre is big. We get 75 here. So A is right.</think>Answer: A")
    assert pattern_features(trace)["mention"].tolist() == [0, 1, 1]


def test_a_cue_from_a_later_version_is_refused():
    with pytest.raises(ValueError, match=r"lacks \(telepathy\). Upgrade"):
        compute_features(parse_trace("Q", "One. Two.</think>Three."), [*feature_names(), "telepathy"])
