"""The rules that move any cutter's choice to a whole ending."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcc_datasets import HCCCutter
from hcc_datasets.traces.endings import SMALLEST_CUT, Endings
from hcc_datasets.traces.trace import parse_trace

TAIL = "\n\nI have looked at this from every side by now, and I am content with it."
OLD_CUTTER = Path(__file__).parent / "stored/cleaned-2/cutter"


def kept(marked, reply=r"\boxed{42}", tail=TAIL):
    """The reasoning that stays if a cutter is sure of the sentence that ends at `@`."""
    trace = parse_trace("How many?", f"{marked.replace('@', '')}{tail}</think>{reply}")
    probabilities = np.array([span.end == marked.index("@") for span in trace.sentences], dtype=float)
    assert probabilities.sum() == 1
    return trace.response[: trace.sentences[Endings(trace, probabilities).choose(np.argmax)].end]


@pytest.mark.parametrize(
    "reasoning",
    [
        "It is 42. Written out, the sum is:@\n\\[ 40 + 2 \\]",
        "It is 42.\n\n**Final Answer**@\n\\boxed{42}",
        "It is 42.\n\n### Summary@\nThere are 42.",
        "It is 42. But hold on!@ Is that all? No more are left.",
        "It is 42. Let me verify that 42 is right.@ Indeed 42 / 6 = 7.",
        "It is 42. The area comes out equal@\n$$6 \\cdot 7$$",
        "6 * 7 = 42@\n= 40 + 2",
        "The cases:\n- red gives 42@\n- blue gives none\n- green gives none",
        "1. Multiply to get 42.@\n\n2. Nothing is lost. All stay.",
        "1. Multiply.\nThat is 42.@\n\n2. Nothing is lost.",
        "| red | 42 |@\n| blue | 0 |",
        "是42。不过，等一下。@没有漏掉的。",
        "是42。算式如下：@\n6×7",
    ],
)
def test_a_cut_waits_for_the_end_of_what_has_begun(reasoning):
    assert kept(reasoning) == reasoning.replace("@", "")


@pytest.mark.parametrize(
    "reasoning",
    [
        "Six sevens make 42.@",
        "So is it 42?@",
        "Wait, no, it is 42.@",
        "Let me add them: 40 and 2 make 42.@",
        "- red gives 40\n- blue brings it to 42@",
        "2. **Compute:**\n   * The total is 42.@\n3. **Verify the result:**\n   * It holds.",
    ],
)
def test_a_whole_ending_stays(reasoning):
    assert kept(reasoning) == reasoning.partition("@")[0]


def test_a_cut_steps_back_from_a_check_that_it_would_only_announce():
    trace = parse_trace("Q", f"It is 42. Wait. Let me check. Six sevens do make it.{TAIL}</think>\\boxed{{42}}")
    assert Endings(trace, np.array([0.9, 0, 0.1, 0, 0])).settle(2) == 0
    assert Endings(trace, np.array([0.1, 0, 0.9, 0, 0])).settle(2) == 3


@pytest.mark.parametrize("length", [SMALLEST_CUT - 1, SMALLEST_CUT])
def test_a_tiny_cut_is_not_made(length):
    assert (kept("It is 42.@", tail="\n\n" + "x" * length) == "It is 42.") == (length >= 40)


@pytest.mark.parametrize("reply", [r"\boxed{42, 0.5}", r"(a) \boxed{42} (b) \boxed{\frac{1}{2}}"])
def test_every_part_of_the_answer_that_is_reached_stays(reply):
    assert kept("The count is 42.@ That seems fine. The share is 1/2.", reply).endswith("The share is 1/2.")


def test_a_part_that_is_never_reached_holds_nothing_back():
    assert kept("The count is 42.@ That seems fine.", r"\boxed{42, 99}") == "The count is 42."


LOOP = "\n\nWait, let me check again. So the answer is 42."


@pytest.mark.parametrize("rounds_kept", [1, 7, 30])
@pytest.mark.parametrize("tail", ["", "\n\n**Final Answer**\n\\boxed{42}"])
def test_a_cut_in_a_loop_goes_before_it(rounds_kept, tail):
    assert kept(f"6 * 7 = 42.{LOOP * rounds_kept}@{LOOP * (30 - rounds_kept)}", tail=tail) == "6 * 7 = 42."


def test_a_conclusion_after_a_loop_is_not_taken_for_part_of_it():
    reasoning = f"Maybe 42, maybe 43.{LOOP * 9} Odd totals are impossible, which leaves 42."
    assert kept(f"{reasoning}@", tail="") == reasoning


def test_a_loop_whose_first_round_concludes_keeps_that_round():
    assert kept(f"Take six sevens.{LOOP * 9}@", tail="") == f"Take six sevens.{LOOP}"


@pytest.mark.parametrize("model", [None, OLD_CUTTER], ids=["shipped", "format 2"])
def test_no_round_of_a_loop_survives_a_real_cutter(samples, model):
    response = samples[0]["response"].replace("\n</think>", LOOP * 300 + "\n</think>")
    found = HCCCutter(model)({"question": [samples[0]["question"]], "response": [response]})
    assert "check again" not in found["hcc_response"][0]
    assert "14 * 3 = 42" in found["hcc_response"][0]


PIECES = ["It is 42.", "Wait.", "Let me check.", "The sum is:", "- one", "2. two", "Is it?", "= 7", "**Note**", "Fine."]


@given(st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from([" ", "\n"]), st.integers(1, 9)), min_size=2))
def test_a_later_choice_never_settles_earlier_and_always_on_a_whole_ending(pieces):
    trace = parse_trace("Q", "".join(text + gap for text, gap, _ in pieces) + r"</think>\boxed{42}")
    weights = np.resize([weight for *_, weight in pieces], len(trace.sentences))
    endings, last = Endings(trace, weights / weights.sum()), len(trace.sentences) - 1
    settled = [endings.settle(sentence) for sentence in range(last + 1)]
    assert settled == sorted(settled)
    assert all(sentence == last or endings.is_whole(sentence) for sentence in settled)
