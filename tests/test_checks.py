"""Where `keep_check` stops. In each case, `|` marks the end of the text that should be kept."""

import time

import pytest

from hcc_datasets.traces.first_check import end_of_first_check
from hcc_datasets.traces.trace import Trace, parse_trace

CASES = {
    "no_check": "|I am glad. Done.",
    "one_sentence": "Check: 14 * 3 = 42, which matches.| Alternatively, add 14 three times. Yes.",
    "one_sentence_in_words": "Check: 14 times 3 is 42, which matches.| Alternatively, add 14 three times. Yes.",
    "steps_marked_correct": (
        "Let me verify.\n\n84 / 6 = 14. Correct.\n\n14 * 3 = 42. Correct.|\n\nAlternatively, halve 84. That is 42."
    ),
    "early_same": "Let me verify. Each bag has the same price. 14 * 3 = 42. Yes.|\n\nBut is there a tax? No.",
    "step_announced_as_a_check": (
        "Let me verify. 84 / 6 = 14. Yes.\n\nNow let me check the price. 14 * 3 = 42.|\n\nBut wait, is there a tax? No."
    ),
    "slip_inside_the_check": (
        "Let me verify. There are 14 bags. 10 * 3 = 30, correct.\n\nWait, 4 bags remain. 30 + 12 = 42. Good.|"
        "\n\nLet me check another way. Half of 84 is 42."
    ),
    "back_to_the_given_values": (
        "Let me check. 42 / 3 = 14 bags. They hold 84 rolls. That matches.|\n\nAlternatively, halve 84. That is 42."
    ),
    "answer_without_a_verdict": "Let me recompute. 84 / 6 = 14. 14 * 3 = 42.|\n\nAnother way is to halve 84. Yes.",
    "answer_restated": "Let me check. 14 * 3 = 42. Yes.\n\nSo the answer is 42.|\n\nWait, is there a tax? No.",
    "reason_for_the_check": (
        "Let me check. Because 42 is a lot.\n\nTo be sure, let me add. 28 + 14 = 42. Yes.|\n\nBut is there a tax? No."
    ),
    "disagreement": "Let me check. 14 * 3 = 45. That is not correct.\n\nLet me check again. 14 * 3 = 42. Yes.|",
    "guess": "Let me check. There are 14 bags. Maybe the answer is 45.\n\nBut 14 * 3 = 42. Yes.|",
    "report_of_the_check": "Let me verify. 14 * 3 = 42. So the check holds.|\n\nAlternatively, halve 84. Yes.",
    "final_answer": "Let me check. Each roll earns half a dollar.|\n\n**Final Answer**\n\\boxed{42}",
    "trailing_question": "Let me check. Each roll earns half a dollar.| Is that right?",
    "trailing_opener": "Let me check. Each roll earns half a dollar.| Adding them up:",
    "only_announced": "|Let me check that 42 is correct.",
    "chinese": "我再检查一遍。84÷6=14。没错。14×3=42。结果一致。|\n\n换一种方法，84的一半是42。正确。",
    "chinese_steps": "验算一下。\n\n42÷3=14。符合。\n\n接着验证总数。14×6=84。符合。|\n\n不过，要交税吗？不用。",
    "chinese_disagreement": "验证一下。14×3=45。结果不一致。\n\n再检查一遍。14×3=42。没错。|",
    "chinese_second_method": "用另一种方法。每个半美元。84÷2=42。和前面一致。|\n\n再检查一遍。14×3=42。",
    "chinese_question": "检查一下。每个半美元。|这样对吗？",
}


def make_trace(tail: str, reply: str = "\\boxed{42}") -> Trace:
    question = "Ada sells 84 rolls in bags of 6, at $3 a bag. What does she earn?"
    trace = parse_trace(question, f"<think>It is 42. {tail}</think>{reply}")
    assert isinstance(trace, Trace)
    return trace


@pytest.mark.parametrize("reply", ["\\boxed{42}", "She earns well."], ids=["marked_answer", "unmarked_answer"])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_first_check_is_kept_whole(case: str, reply: str) -> None:
    trace = make_trace(case.replace("|", ""), reply)
    kept = "".join(trace.pieces()[: end_of_first_check(trace, 0) + 1])
    assert kept == f"It is 42. {case.partition('|')[0]}".strip()


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_end_is_never_before_the_conclusion(case: str) -> None:
    trace = make_trace(case.replace("|", ""))
    count = len(trace.sentences)
    assert all(concluded <= end_of_first_check(trace, concluded) < count for concluded in range(count))


@pytest.mark.parametrize("piece", ["Let me check. Yes. ", "14 * 3 = 42.\n\n", "check 1, ", "think ", "1,", "*"])
def test_long_reasoning_stays_fast(piece: str) -> None:
    trace = make_trace("Let me verify. " + piece * (100_000 // len(piece)))
    started = time.process_time()
    end_of_first_check(trace, 0)
    assert time.process_time() - started < 10
