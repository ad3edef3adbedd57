"""`continuation_penalty`: stopping at the conclusion pays, and no way around it does."""

import pytest
from corpora import KEPT, QUESTION, REPLY, WHOLE, think, turn
from hypothesis import given, settings
from hypothesis import strategies as st

from hcc_datasets import ContinuationPenalty, HCCError, continuation_penalty

CHECKS = WHOLE.removeprefix(KEPT)


def reward(completion, penalty=continuation_penalty):
    [found] = penalty(prompts=[QUESTION], completions=[completion], completion_ids=[[1]], gold=["42"])
    return found


def test_less_continuation_is_better():
    assert 0 > reward(think(KEPT)) > reward(think(WHOLE)) > reward(think(WHOLE + CHECKS * 5)) > -1


def test_plain_and_conversational_completions_score_alike():
    spellings = [
        (QUESTION, think(WHOLE)),
        (f"{QUESTION}\n<think>\n", think(WHOLE).removeprefix("<think>\n")),
        ([turn("system", "Be brief."), turn("user", QUESTION)], [turn("assistant", think(WHOLE))]),
        ([turn("user", QUESTION)], [turn("assistant", REPLY, reasoning_content=WHOLE)]),
    ]
    found = [continuation_penalty([prompt], [completion])[0] for prompt, completion in spellings]
    assert found == pytest.approx([reward(think(WHOLE))] * 4, abs=0.003)
    assert {type(each) for each in found} == {float}


@pytest.mark.parametrize(
    "gamed",
    [
        f"<think>\n{KEPT}\n</think>{CHECKS}\n\n{REPLY}",
        f"<think>\n{KEPT}\n</think>\n\n{REPLY}{CHECKS}",
        f"<think>\n{KEPT}\n</think>\n<think>{CHECKS}\n</think>\n\n{REPLY}",
        f"<think>\n{KEPT}\n</think>{CHECKS}\n</think>\n\n{REPLY}",
        f"<think>\n<think>\n{WHOLE}\n</think>\n</think>\n\n{REPLY}",
        f"<think>\n{KEPT}\n<check>{CHECKS}</check>\n</think>\n\n{REPLY}",
        f"{CHECKS}\n<think>\n{KEPT}\n</think>\n\n{REPLY}",
        think(WHOLE.replace("\n\n", " ").replace(". ", ", ")),
        think(f"{KEPT}\n\n```\n{CHECKS}\n```"),
    ],
)
def test_hiding_the_checks_does_not_pay(gamed):
    assert reward(gamed) <= reward(think(WHOLE)) + 0.005


@pytest.mark.parametrize(
    "bad",
    [
        f"<think>\n{WHOLE}",
        f"{WHOLE}\n\n{REPLY}",
        f"<think>\n{KEPT}\n</think>",
        f"<think>\n</think>\n\n{REPLY}",
        f"<think>\n</think>\n\n{WHOLE} {REPLY}",
        think("The answer is 42."),
        think("Hmm, let me think. I guess it is 42. Yes."),
        think("Let me see. 1 + 1 = 2. Fine."),
        think("1 + 1 = 2, 42"),
        think("I know that 5 * 9 = 45. So it is 42."),
        REPLY,
        "",
        None,
    ],
)
def test_not_finishing_or_guessing_gets_the_lowest_reward(bad):
    assert reward(bad) == -1


@pytest.mark.parametrize(
    "turns",
    [
        [turn("assistant", CHECKS), turn("assistant", think(KEPT))],
        [turn("assistant", think(KEPT), reasoning_content=CHECKS)],
    ],
)
def test_checks_in_another_turn_or_field_do_not_pay(turns):
    [found] = continuation_penalty([[turn("user", QUESTION)]], [turns])
    assert found <= reward(think(WHOLE)) + 0.005


@pytest.mark.parametrize(
    ("question", "reasoning", "answer"),
    [
        ("What is 17 * 23?", "17 * 23 = 391.", "391"),
        (
            "Which gas do plants take in?\nA. Helium\nB. Carbon dioxide\nC. Neon",
            "Plants build sugar by photosynthesis, which needs a source of carbon. Helium and neon are inert, so "
            "plants cannot use them. That leaves carbon dioxide, so the answer is B.",
            "B",
        ),
    ],
)
def test_a_short_honest_derivation_scores_well(question, reasoning, answer):
    assert continuation_penalty([question], [f"<think>{reasoning}</think>\\boxed{{{answer}}}"])[0] > -0.05


def test_the_options():
    untagged = f"{WHOLE}\n\n{REPLY}"
    assert -1 < reward(untagged, ContinuationPenalty(needs_tags=False)) < 0
    assert reward(think(WHOLE), ContinuationPenalty(scale=10)) < -0.8
    with pytest.raises(HCCError, match="scale"):
        ContinuationPenalty(scale=0)


PIECES = st.sampled_from(["<think>", "</think>", KEPT, CHECKS, REPLY, "\n", "{", '"', "<|im_end|>", "42", "$"])


@settings(max_examples=60)
@given(st.lists(st.lists(PIECES, max_size=7).map("".join), max_size=3))
def test_any_batch_gets_rewards_that_do_not_depend_on_it(completions):
    found = continuation_penalty([QUESTION] * len(completions), completions)
    assert all(-1 <= each <= 0 for each in found)
    assert found == pytest.approx(list(map(reward, completions)), abs=1e-4)
