import sys
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcc_datasets.traces.formulas import protected_spans
from hcc_datasets.traces.sentences import split_sentences


def texts(text):
    return [span.of(text) for span in split_sentences(text)]


@pytest.mark.parametrize(
    "sentences",
    [
        ["It is 3.14 or so.", "Is it?", "Yes!", "Good."],
        ["So $x = 3. y = 4$ holds.", "Next."],
        ["So $ x = 3. $", "Then stop."],
        [r"Take \(a. B\) now.", r"\[ x = 1. \]", "Done."],
        [r"We get \boxed{\text{No. It fails.}} here.", "Done."],
        [r"Then $\text{it is not. So} = 1$ holds.", "Done."],
        ["It costs $5.", "Then she pays $10.", "So $x$ is 15."],
        ["It costs $5.", "So $x. Y$ is set."],
        ["That is all.", "$ A = 1 $ holds."],
        [r"It is \$5.", r"That is \$1 more."],
        ["A stray $ stands here.", "Then it goes on.", "So $x$ is 2."],
        [r"A stray \[ stands here.", r"Then \[ a. B \] follows."],
        ["Run `a. B` first.", "Done."],
        ["Use a prime, e.g. 7, i.e. Dr. Lee's choice.", "See Eq. 3 vs. Fig. 2."],
        ["It is 5 ft. long and due at 3 p.m. today.", "We have pens, ink, etc.", "Done."],
        ["J. K. Smith wrote it.", "The answer is B.", "Wait."],
        ["So 5! = 120 and n! is even.", "It is 5!", "Then 1, 2, ... 9 follow."],
        ["1. Add them.", "Then halve."],
        ["Step 2. Add them."],
        ["so x is 3.", "wait, is it?", "yes."],
        ['He said "stop."', "**Done.**", "Next."],
    ],
)
def test_splits_only_between_sentences(sentences):
    assert texts(" ".join(sentences)) == sentences


@pytest.mark.parametrize(
    "block",
    [
        "$$\nx = 1.\n\ny = 2.\n$$",
        "\\[\na \\\\[2pt]\nb.\n\\]",
        "\\begin{align*}\na &= 1. \\\\\n\\begin{cases}\nb\n\\end{cases}\n\\end{align*}",
        "```python\nx = 1. \n\nprint('$ It is. Done')\n```",
        "````\n```\nInner. Fence.\n```\n````",
        "~~~\nOne. Two.\n~~~",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_block_is_one_sentence(block, newline):
    lines = [line.replace("\n", newline) for line in ("Look:", block, "Done.")]
    assert texts(newline.join(lines)) == lines


def test_chinese_stops_end_sentences_without_a_space():
    assert texts("先算3.5加1。对吗？他说：“对！”所以是`a。b`。") == [
        "先算3.5加1。",
        "对吗？",
        "他说：“对！”",
        "所以是`a。b`。",
    ]


FRAGMENTS = ["$", "$$", "\\[", "\\]", "\\(", "\\)", "{", "}", "\\boxed{", "`", "```", "\\", ". ", "。", "? ", "\n", " "]
FRAGMENTS += ["\\begin{a}", "\\end{a}", "Word", "x", "3", "e.g", "\r\n", "\u00a0", "\u2028"]
awkward = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=40).map("".join)


@given(awkward)
def test_sentences_cover_everything_but_white_space(text):
    spans = split_sentences(text)
    assert all(left.end <= right.start for left, right in pairwise(spans))
    assert all(sentence and sentence == sentence.strip() for sentence in texts(text))
    assert "".join("".join(texts(text)).split()) == "".join(text.split())


@given(awkward)
def test_no_sentence_ends_inside_a_formula(text):
    for formula in protected_spans(text):
        assert not any(formula.start < span.end < formula.end for span in split_sentences(text))


@pytest.mark.parametrize("unit", ["$", "$ a. ", "$1 ", "{", "\\boxed{", "\\[ a. ", "\\begin{a} ", "`a\n", "a. "])
def test_steps_grow_linearly_on_unmatched_openers(unit):
    """Counts calls, which no machine's speed affects. The benchmark times the regular expressions too."""

    def calls(repeats):
        events = []
        sys.setprofile(lambda *event: events.append(None))
        try:
            split_sentences(unit * repeats)
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls(2000) <= 10.5 * calls(200)
