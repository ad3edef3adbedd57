import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from hcc_datasets import Grader


@pytest.fixture(scope="module")
def grader():
    return Grader()


@pytest.mark.parametrize(
    ("response", "gold", "verdict"),
    [
        ("\\boxed{2}", "2\\sqrt{3}", "wrong"),
        ("\\boxed{\\sqrt{12}}", "2\\sqrt{3}", "correct"),
        ("\\boxed{2^{1/2}}", "\\sqrt{2}", "correct"),
        ("\\boxed{0.5}", "$\\frac{1}{2}$", "correct"),
        ("\\boxed{\\text{(B)}}", "B", "correct"),
        ("Answer: C", "\\text{B}", "wrong"),
        ("\\boxed{\\text{yes}}", "Yes", "correct"),
        ("\\boxed{seat}", "\\text{east}", "wrong"),
        ("Use \\boxed{} for it: \\boxed{5}", "5", "correct"),
        ("\\boxed{1} no, \\boxed{\\boxed{5}}", "5", "correct"),
        ("<think>The final answer is $4$. I hope it is correct.</think>\\boxed{5}", "5", "correct"),
        ("<think>So \\boxed{5}.</think>I cannot tell.", "5", "wrong"),
        ("<think>So \\boxed{5}.</think>", "5", "no_answer"),
        ("<think>So \\boxed{5}. But wait", "5", "unfinished"),
        ("<think>a</think>\\boxed{4}</think>\\boxed{5}", "5", "correct"),
        ("I tried 3 and then 5", "5", "no_answer"),
        ("<think>Hm.</think>So she earns 14 * 3 = 42 dollars.", "42", "correct"),
        ("The answer is 42 dollars.", "42", "correct"),
        ("The answer is $\\frac{1}{2}$ of it.", "0.5", "correct"),
        ("The answer is 4 or 5.", "4", "wrong"),
        ("The answer is $2$ or $3$.", "3", "wrong"),
        ("The answer is $2$ or $3$.", "2", "wrong"),
        ("The answer is 3 sqrt(2).", "3", "wrong"),
        ("The answer is 18 dollars for 2 days.", "18", "correct"),
        ("The answer is 12, attained at x = 3.", "12", "correct"),
        ("The answer is $12$, when $x=3$.", "12", "correct"),
        ("The answer is about $1,200 per month.", "1200", "correct"),
        ("The answer is 5 or more", "5", "wrong"),
        ("The answer is 2 and a third.", "2", "wrong"),
        ("<think>Hm.</think>So she has half of them left, which is 12.", "12", "correct"),
        ("<think>Hm.</think>The square root of the total is 12.", "12", "correct"),
        ("\\boxed{0.083333}", "0.08333333", "correct"),
        ("\\boxed{0.5}", "(A) \\frac{1}{2}", "correct"),
        ("The answer is 2 pi.", "2", "wrong"),
        ("The answer is 2 million.", "2", "wrong"),
        ("The answer is .5", "5", "wrong"),
        ("The answer is 51, which is 3 * 17.", "51", "correct"),
        ("<think>Hm.</think>So it is √2.", "2", "wrong"),
        ("<think>Hm.</think>The area is 3π.", "3", "wrong"),
        ("<think>Hm.</think>It falls to −4.", "4", "wrong"),
        ("<think>Hm.</think>It falls to −4.", "-4", "correct"),
        ("<think>Hm.</think>It is .5", "0.5", "correct"),
        ("\\boxed{0.0000002}", "0.0000001", "wrong"),
        ("\\boxed{0.00001}", 1e-05, "correct"),
        ("\\boxed{1000001}", "1000000", "wrong"),
        ("\\boxed{\\mathrm{B}}", "B", "correct"),
        ("The answer is option B.", "B", "correct"),
        ("The answer is B because it is larger.", "B", "correct"),
        ("\\boxed{B}", "(B) Paris", "correct"),
        ("\\boxed{\\text{Paris}}", "(B) Paris", "correct"),
        ("\\boxed{\\textbf{Yes}}", "yes", "correct"),
        ("The answer is yes, since both are odd.", "Yes", "correct"),
        ("\\boxed{25}", "025", "correct"),
        ("\\boxed{27}", 27.0, "correct"),
        ("\\boxed{1,000}", "Add them up.\n#### 1000", "correct"),
        ("\\boxed{10\\%}", "10", "correct"),
        ("\\boxed{\\$18}", "18", "correct"),
        ("\\boxed{(3, \\pi/2)}", "\\left( 3, \\frac{\\pi}{2} \\right)", "correct"),
        ("\\boxed{5}", "\\frac{", "bad_gold"),
        ("\\boxed{9.1 \\times 10^{-31}}", "1.7 \\times 10^{-27}", "wrong"),
        ("\\boxed{9.1 \\times 10^{-31} \\text{ kg}}", "9.1e-31", "correct"),
        ("\\boxed{\\frac{1}{2^{80}}}", "2^{-81}", "wrong"),
        ("\\boxed{\\frac{1}{2^{80}}}", "2^{-80}", "correct"),
        ("\\boxed{\\frac{1}{40!}}", "0", "wrong"),
        ("\\boxed{0}", "10^{-20}", "wrong"),
        ("\\boxed{x = 2 \\times 10^{-9}}", "3 \\times 10^{-9}", "wrong"),
        ("\\boxed{(1, 2.0 \\times 10^{-9})}", "(1, 3.0 \\times 10^{-9})", "wrong"),
        ("\\boxed{0.333333}", "\\frac{1}{3}", "correct"),
        ("\\boxed{0.33}", "\\frac{1}{3}", "wrong"),
        ("\\boxed{602 \\cdot 10^{21}}", "6.02E+23", "correct"),
        ("The answer is 3.2 x 10^-5 metres.", "0.000032", "correct"),
        ("\\boxed{3.2 × 10⁻⁵}", "3.2e-05", "correct"),
        ("<think>Hm.</think>It comes to 2.5e3.", "2500", "correct"),
        ("\\boxed{2e - 1}", "2e-1", "correct"),
        ("\\boxed{\\infty}", "infinity", "correct"),
        ("The answer is infinity.", "\\infty", "correct"),
        ("\\boxed{-\\infty}", "Infinity", "wrong"),
        ("\\boxed{\\cos^2 x}", "\\cos^2x", "correct"),
        ("\\boxed{1 + e}", "\\mathrm{e} + 1", "correct"),
        ("So $x = \\boxed{3}$ or $x = \\boxed{-1}$.", "-1, 3", "correct"),
        ("First \\boxed{3}. That was wrong, and it is \\boxed{-1}.", "-1, 3", "wrong"),
        ("The answer is D</s>", "D", "correct"),
        ("We need \\boxed{a < b}, the last option.\n\nAnswer: D", "D", "correct"),
        ("It could be \\boxed{D}.\n\nAnswer: A", "D", "wrong"),
        ("\\boxed{\\textbf{(C)}\\ 42}", "C", "correct"),
        ("\\boxed{\\textbf{(C) }42}", "D", "wrong"),
        ("So the correct option is **(C)**.", "C", "correct"),
        ("The best choice is A large one.", "A", "no_answer"),
        ('{"reason": "It is larger.", "answer": "C"}', "C", "correct"),
        ('{"answer": 41}', "42", "wrong"),
        ('{"answer": 1e-5}', "0.00001", "correct"),
        ('{"answer": 3/4}', "3", "wrong"),
        ("The correct option is A or B.", "A", "no_answer"),
        ("\\boxed{\\textbf{(A)}, \\textbf{(C)}}", "A", "wrong"),
        ("\\boxed{5\\text{ million}}", "5", "correct"),
        ("\\boxed{5\\text{ million}}", "5000000", "correct"),
        ("The answer is 2.5 billion dollars.", "2,500,000,000", "correct"),
        ("The answer is 6.02*10**23", "6.02e23", "correct"),
        ("The answer is 1 1/2", "1.5", "correct"),
        ("\\boxed{-1 1/2}", "-\\frac{3}{2}", "correct"),
        ("\\boxed{5}", None, "bad_gold"),
        (None, "5", "no_answer"),
    ],
)
def test_verdicts(grader, response, gold, verdict):
    assert grader.grade(response, gold=gold).value == verdict


def test_an_output_cut_at_the_token_limit_is_no_answer(grader):
    assert grader.grade("\\boxed{5} but", gold="5", truncated=True).value == "truncated"


def test_it_works_from_threads(grader):
    with ThreadPoolExecutor(4) as pool:
        verdicts = pool.map(lambda n: grader.grade(f"\\boxed{{{n}/2}}", gold="2.5").value, range(8))
    assert list(verdicts) == ["wrong"] * 5 + ["correct"] + ["wrong"] * 2


def test_an_interrupted_verdict_is_not_taken_for_the_next(grader, monkeypatch):
    grader.grade("\\boxed{1/2}", gold="0.5")
    monkeypatch.setattr(grader._process.stdout, "readline", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        grader.grade("\\boxed{1/2}", gold="0.5")
    monkeypatch.undo()
    assert grader.grade("\\boxed{1/3}", gold="0.5").value == "wrong"


@pytest.mark.slow
def test_an_endless_comparison_is_a_timeout_and_the_next_one_works():
    grader = Grader(timeout=1)
    assert grader.grade("\\boxed{9^{9^{9^{9}}}}", gold="1.5").value == "timeout"
    grader.timeout = 30
    assert grader.grade("\\boxed{3/2}", gold="1.5").value == "correct"


def test_a_crash_of_the_worker_is_no_timeout(grader):
    grader.grade("\\boxed{1/2}", gold="0.5")
    threading.Timer(0.2, grader._process.kill).start()
    assert grader.grade("\\boxed{9^{9^{9^{9}}}}", gold="1.5").value == "grader_error"
    assert grader.grade("\\boxed{3/2}", gold="1.5").value == "correct"
