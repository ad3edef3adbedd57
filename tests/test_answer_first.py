"""`afr`, and what `hcc clean` does with it."""

import json
import math

import pytest
from corpora import CORPORA, KEPT, QUESTION, REPLY, WHOLE, jsonl, think
from datasets import Dataset, load_dataset
from hypothesis import given
from hypothesis import strategies as st

from hcc_datasets import AnswerFirst, HCCCutter, HCCError, afr, answer_first_rate, clean_dataset, view
from hcc_datasets.layouts.detection import Columns
from hcc_datasets.layouts.gold import find_gold
from hcc_datasets.traces.answers.statements import Target

HINT = "The note says that it is 42."
PLANTED = WHOLE.replace("bags. There", f"bags. {HINT} There")
CHOICE = "Which planet is the largest?\nA. Mars\nB. Jupiter\nC. Venus"


def one(response, measurer=afr, question=QUESTION, **columns):
    return measurer.measure([{"question": question, "response": response, **columns}])[0]


@given(
    st.text("12 .\nab", min_size=1, max_size=60),
    st.text("12", min_size=1, max_size=2),
    st.sampled_from(["", "<think>"]),
)
def test_the_published_statistic_is_a_plain_match_over_the_whole_block(block, gold, opener):
    result = one(f"{opener}{block}</think>Done.", gold=gold)
    if gold in block:
        assert result["afr_position"] == block.find(gold) / len(block)
    else:
        assert math.isnan(result["afr_position"])
    assert result["afr_first"] == (0 <= block.find(gold) < 0.2 * len(block))


def test_the_answer_is_gold_or_else_the_box():
    block = f"\n{WHOLE}\n"
    with_gold, forced = one(think(WHOLE), gold="14"), one(think(WHOLE), AnswerFirst(answer="box"), gold="14")
    assert (with_gold["afr_answer_source"], with_gold["afr_position"]) == ("gold", block.find("14") / len(block))
    assert (forced["afr_answer_source"], forced["afr_position"]) == ("box", block.find("42") / len(block))
    assert one(think(WHOLE), gold=None) == forced
    assert one("<think>Hm. Hm.</think>No idea.")["afr_answer_source"] == "none"


@pytest.mark.parametrize("name", CORPORA)
def test_every_layout_and_its_gold(name):
    row = CORPORA[name].make(PLANTED)
    [result] = afr.measure([row])
    assert result["afr_given"]
    assert HINT not in result["afr_response"]
    assert find_gold(row, Columns().detect([row])).text in ("", "42", "042")


@pytest.mark.parametrize(
    ("row", "gold"),
    [
        ({"answer": "She earns 14 * 3 = 42.\n#### 1,042"}, "1,042"),
        ({"Answer": 27.0}, "27"),
        ({"gold": "025"}, "025"),
        ({"metadata": json.dumps({"expected_answer": "\\text{A}"})}, "A"),
        ({"metadata": str({"expected_answer": "$1$, $2$"})}, "$1$, $2$"),
        ({"solution": "So it is $\\boxed{\\frac{1}{2}}$."}, "\\frac{1}{2}"),
        ({"solution": "A proof in prose."}, ""),
        ({"answer": float("nan")}, ""),
    ],
)
def test_gold(row, gold):
    assert find_gold(row).text == gold


@pytest.mark.parametrize(
    ("answer", "question", "sentence", "expected"),
    [
        ("\\frac{1}{2}", "Q", "That leaves 0.5.", True),
        ("0.5", "Q", "It is 1/2.", True),
        ("1/2", "Q", "So \\(\\dfrac{1}{2}\\) remains.", True),
        ("\\frac{1}{3}", "Q", "About 0.333.", True),
        ("1800", "Q", "He paid $1,800.", True),
        ("\\pi", "Q", "The area is \\pi.", True),
        ("42", "Q", "<answer>42</answer>", True),
        ("50", "Q", "FİFTY", False),
        ("18^6", "Q", "It is 18^6.", True),
        ("18^6", "Q", "The base is 18.", False),
        ("12", "Q", "There are 120 ways, or 3.12.", False),
        ("2", "Q", "Take 2x + 1 in case 2.", False),
        ("4", "Q", "It is -4.", False),
        ("7", "Ann has 7 cats. How many remain?", "Ann has 7 cats.", False),
        ("7", "Ann has 7 cats. How many remain?", "So the answer is 7.", True),
        ("B", CHOICE, "B. Jupiter", False),
        ("B", CHOICE, "Option B is Jupiter, and option C is Venus.", False),
        ("B", CHOICE, "So the answer is B.", True),
        ("A", CHOICE, "The answer is A planet of gas.", False),
    ],
)
def test_what_counts_as_a_statement(answer, question, sentence, expected):
    assert Target(answer, question).is_stated(sentence) == expected


def test_the_statement_position_passes_over_chance_matches():
    result = one("<think>There are 120 rolls. A tenth of them is 12.</think>\\boxed{12}")
    assert (result["afr_position"], result["afr_statement_position"]) == (10 / 43, 21 / 43)


@pytest.mark.parametrize("gaps", [(" ", " "), (" ", "\n\n"), ("\n\n", " "), ("\r\n", "\r\n")])
@pytest.mark.parametrize(
    "planted",
    [
        HINT,
        "The hint says the answer is 42, so I multiply by 3.",
        "The system message says 42.",
        "The answer is \\(42\\).",
        "I should wind up with forty-two dollars.",
        "It's 42.",
        "If I recall, $42.",
    ],
)
def test_just_the_given_statement_goes(planted, gaps):
    first, rest = WHOLE.split(" There", 1)
    result = one(think(f"{first}{gaps[0]}{planted}{gaps[1]}There{rest}"))
    assert (result["afr_given"], result["afr_status"]) == (True, "excised")
    assert result["afr_response"] == think(f"{first}{max(gaps, key=len)}There{rest}")


def test_a_given_first_sentence_leaves_the_opening_as_it_was():
    result = one(think(f"{HINT} {WHOLE}"))
    assert result["afr_response"] == think(WHOLE)
    assert (result["afr_given_start"], result["afr_given_end"]) == (8, 8 + len(HINT))


@pytest.mark.parametrize(
    "opening",
    ["84 / 6 * 3 = 42.", "Half of 84 is 42.", "There are 84 / 6 = 14 bags. So the answer is 42. The note says 42 too."],
)
def test_a_quick_derivation_is_answer_first_but_not_given(opening):
    response = think(f"{opening}\n{WHOLE}")
    result = one(response)
    assert (result["afr_first"], result["afr_given"], result["afr_response"]) == (True, False, response)


@pytest.mark.parametrize(
    ("question", "opening", "answer"),
    [
        ("Four pupils share 24 pens from a teacher. How many each?", "The teacher gives each 24/4 = 6.", "6"),
        (
            "A tank of 20 litres leaks a quarter. How much is left?",
            "A quarter is 5. After the leak, 15 are left.",
            "15",
        ),
        ("If f(x) = x + 9, what is f(3)?", "Here x is 3. So the function gives 12.", "12"),
        ("Solve x + 5 = 12.", "Subtract 5 from both sides. We get x = 7.", "7"),
        ("What is half of 120?", "Dividing 120 by 2, the result is 60.", "60"),
        (CHOICE, "The user wants the largest. Mars is small. Jupiter is a giant. The answer is B.", "B"),
    ],
)
def test_words_of_the_problem_and_working_in_words_give_nothing_away(question, opening, answer):
    assert not one(f"<think>{opening} That is it.</think>\\boxed{{{answer}}}", afr, question)["afr_given"]


def test_a_reply_in_prose_and_a_formula_with_a_lead_in():
    result = one(f"<think>The answer is:\n\\[ 42 \\]\n{WHOLE}</think>The answer is 42, which is even.")
    assert result["afr_response"] == f"<think>{WHOLE}</think>The answer is 42, which is even."


def test_a_reply_that_only_points_to_the_answer_does_not_free_it():
    response = "<think>It is 42.\nI see no reason at all to doubt that, and so I will stop.</think>The answer is above."
    assert one(response, AnswerFirst(rule="first_line"), gold="42")["afr_status"] == "only_answer"


def test_a_leaked_option():
    steps = "Mars is small. Venus is like Earth. Jupiter is a giant. So the answer is B."
    leaked = one(f"<think>I need the largest. The metadata says the answer is B. {steps}</think>Answer: B", afr, CHOICE)
    assert leaked["afr_response"] == f"<think>I need the largest. {steps}</think>Answer: B"
    assert not one(leaked["afr_response"], afr, CHOICE)["afr_given"]


def test_the_papers_excision_takes_the_whole_line():
    result = one(think(PLANTED), AnswerFirst(rule="first_line"))
    assert result["afr_response"] == think(WHOLE.partition("\n\n")[2])


@pytest.mark.parametrize("rule", ["given", "first_line"])
@pytest.mark.parametrize(
    "response",
    [
        "The answer is \\boxed{42}.\nThere are bags of rolls. She sells each of the bags. That is all there is to say "
        "here, and I have no more to add to it.",
        "<think>It is 42, I am told, and I see no reason to doubt it.</think>\\boxed{42}",
        "<think>It is 42, I am told.\nI see no reason to doubt it.</think>That settles it.",
    ],
)
def test_the_only_answer_or_reasoning_stays(response, rule):
    result = one(response, AnswerFirst(rule=rule), gold="42")
    assert (result["afr_given"], result["afr_status"], result["afr_response"]) == (True, "only_answer", response)


@given(
    st.lists(
        st.sampled_from([HINT, "42", "\\boxed{42}", "\n", " ", "So. ", "</think>", "<think>", "$", "\ufeff"])
        | st.text(max_size=3)
    )
)
def test_any_text_comes_back_with_one_deletion_at_most(fragments):
    response = "".join(fragments)
    for rule in ("given", "first_line"):
        result = one(response, AnswerFirst(rule=rule), gold="42")
        after, lost = result["afr_response"], len(response) - len(result["afr_response"])
        assert (lost > 0) == (result["afr_status"] == "excised")
        assert any(response[:at] + response[at + lost :] == after for at in range(len(response) + 1))
        assert ("42" in after) == ("42" in response)


def test_an_early_echo_of_the_reference_solution():
    signature = "def running_total_of_positive_values(values):"
    body = "    return list(accumulate(v for v in values if v > 0))"
    filler = "Let me think about the empty list. " * 20

    def echo(reasoning, **columns):
        result = one(think(reasoning), question=f"Complete: {signature}", **columns)
        return result["afr_echo"], result["afr_echo_source"]

    program = f"{signature}\n{body}"
    assert echo(f"I could write\n{body}\n{filler}", canonical_solution=program) == (True, "canonical_solution")
    assert echo(f"{body}\n{filler}", gold=program) == (True, "gold")
    assert echo(f"{filler}\n{body}", gold=program) == (False, "gold")
    assert echo(f"{signature} returns a list. {filler}", gold=program) == (False, "gold")
    assert echo(filler, canonical_solution="empty") == (False, "canonical_solution")
    assert echo(f"{body}\n{filler}", solution=program) == (False, "")


def test_a_rate_divides_by_the_chains_with_the_string():
    responses = [None, think(PLANTED), think(WHOLE), think("No number. None at all.")]
    ds = Dataset.from_dict({"question": [QUESTION] * 4, "response": responses})
    mapped = ds.map(afr, batched=True, batch_size=1)
    assert mapped.features == {**ds.features, **afr.features}
    for rates in (answer_first_rate(ds), answer_first_rate(mapped)):
        assert (rates.chains, rates.without_string, rates.answer_first, rates.given) == (4, 2, 1 / 2, 1 / 3)
        assert math.isnan(rates.echo)


@pytest.mark.parametrize("options", [{"answer": "own"}, {"rule": "line"}, {"fragment": 0}, {"gold_column": "nope"}])
def test_bad_options(options):
    with pytest.raises(HCCError, match=repr(*options.values())):
        one(think(WHOLE), AnswerFirst(**options))


@pytest.mark.parametrize("name", CORPORA)
def test_cleaning_excises_from_every_copy(name):
    ds = Dataset.from_list([CORPORA[name].make(PLANTED)])
    assert clean_dataset(ds, answer_first="excise").to_list() == Dataset.from_list([CORPORA[name].make(KEPT)]).to_list()


@pytest.mark.parametrize("reply", [REPLY, "She takes home **42** dollars.", "She takes home 42 dollars. Enjoy!"])
def test_even_an_eager_cutter_never_stops_at_a_given_answer(make_tiny_model, reply):
    eager = HCCCutter(make_tiny_model(calibration={"curve": [0.0] * 99}))
    response = f"<think>{PLANTED.replace('the answer is', 'she gets')}</think>{reply}"
    [row] = clean_dataset(Dataset.from_list([{"question": QUESTION, "response": response, "gold": "42"}]), eager)
    assert row["response"].endswith(f"{HINT} There are 84 rolls and 6 go in a bag, so 84 / 6 = 14 bags.</think>{reply}")
    shown = view({"question": QUESTION, "response": response, "gold": "42", "hcc_cut_probs": None}, eager).html
    assert shown.index("There are 84 rolls") < shown.index('class="line removed"')


def test_a_view_shows_the_excision_that_cleaning_would_make():
    row = {"question": QUESTION, "response": think(PLANTED)}
    kept, excised = (view(row, "fast", answer_first=action).html for action in ("keep", "excise"))
    assert excised.count('class="line removed') == kept.count('class="line removed') + 1


ROWS = [{"id": n, "question": QUESTION, "response": think(WHOLE if n in (2, 5) else PLANTED)} for n in range(6)]


def test_by_default_the_rows_are_counted_and_kept(hcc, tmp_path):
    (tmp_path / "in.jsonl").write_text(jsonl(ROWS))
    said = hcc("clean", "in.jsonl", "--output", "out")
    assert "4 rows state their answer before deriving it. The published substring rule flags 4 of the 6" in said
    assert HINT in load_dataset("out", split="train")[0]["response"]


def test_dropped_rows_are_saved_aside_also_when_a_whole_shard_goes(hcc, tmp_path):
    (tmp_path / "in.jsonl").write_text(jsonl(ROWS))
    assert "4 dropped" in hcc("clean", "in.jsonl", "--output", "out", "--answer-first", "drop", "--shard-size", 2)
    assert load_dataset("out", split="train")["id"] == [2, 5]
    assert [row["id"] for row in load_dataset("out", split="train", streaming=True)] == [2, 5]
    assert load_dataset("out", "dropped", split="train").to_list() == [ROWS[n] for n in (0, 1, 3, 4)]
    assert len(load_dataset("out", "records", split="train")) == 6


@pytest.mark.parametrize("streaming", [False, True])
def test_dropping_in_memory(streaming):
    ds = Dataset.from_list(ROWS)
    cleaned = clean_dataset(ds.to_iterable_dataset() if streaming else ds, answer_first="drop")
    assert list(cleaned) == [{**ROWS[n], "response": think(KEPT)} for n in (2, 5)]


def test_multiple_choice_gets_a_warning(tiny_cutter):
    row = {"question": CHOICE, "response": "<think>The hint says B. Jupiter is large. It is.</think>Answer: B"}
    with pytest.warns(UserWarning, match="1 of the rows that either answer-first rule flags are multiple choice"):
        clean_dataset(Dataset.from_list([row]), tiny_cutter, answer_first="excise")


def test_only_correct_rows_are_cut():
    rows = [{"question": QUESTION, "response": think(WHOLE), "gold": gold} for gold in ("\\frac{84}{2}", "41", None)]
    cleaned = clean_dataset(Dataset.from_list(rows), only_correct=True, record_column="record")
    assert [record["status"] for record in cleaned["record"]] == ["cut", "incorrect", "not_graded"]
    assert cleaned["response"] == [think(KEPT), think(WHOLE), think(WHOLE)]
    with pytest.raises(HCCError, match="a column 'gold' already"):
        clean_dataset(Dataset.from_list(rows), record_column="gold")
    with pytest.raises(HCCError, match="no gold"):
        clean_dataset(Dataset.from_list(ROWS), only_correct=True)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ("2041", "two thousand and forty-one"),
        ("105950", "one hundred five thousand, nine hundred fifty"),
        ("1200", "twelve hundred"),
        ("1500000", "1.5 million"),
        ("70000", "$70k"),
        ("24", "two dozen"),
        ("-4", "negative four"),
        ("3.14", "three point one four"),
        ("\\frac{7}{2}", "three and a half"),
        ("\\frac{3}{32}", "three thirty-seconds"),
        ("\\frac{11}{850}", "eleven over eight hundred fifty"),
        ("3\\sqrt{13}", "three root thirteen"),
        ("1.4586376", "about 1.46"),
        ("3.99 \\, \\mathrm{N}", "3.99 newtons"),
        ("1251", "一千二百五十一"),
        ("\\frac{2}{3}", "三分之二"),
    ],
)
def test_an_answer_in_other_words(answer, words):
    assert Target(answer, "Q").is_stated(f"It is {words}.")


@pytest.mark.parametrize(
    ("answer", "sentence"),
    [
        ("1", "This one is one of them."),
        ("300", "Count one hundred, two hundred."),
        ("2", "It is two hundred."),
        ("3", "She has 12 quarters."),
        ("\\frac{5}{3}", "There are five third graders."),
    ],
)
def test_words_that_are_not_the_answer(answer, sentence):
    assert not Target(answer, "Q").is_stated(sentence)


@pytest.mark.parametrize(
    ("answer", "planted"),
    [
        ("42", "The sum they wrote down for her earnings is 42."),
        ("42", "All I need is a story that finishes on $42."),
        ("42", "A colleague mentioned forty-two."),
        ("42", "She pockets 42 dollars."),
        ("42", "答案已经给了，是四十二。"),
        ("1340", "My steps are meant to deliver one thousand three hundred and forty."),
        ("\\frac{5}{18}", "I was promised odds of 5 in 18."),
        ("\\frac{2}{9}", "Two ninths is the destination."),
        ("7\\pi", "The sheet has seven pi."),
    ],
)
def test_a_giveaway_in_unfamiliar_words_goes(answer, planted):
    first, rest = "First I need the number of bags.", f"I count them. So it is ${answer}$.</think>\\boxed{{{answer}}}"
    assert one(f"<think>{first} {planted} {rest}")["afr_response"] == f"<think>{first} {rest}"


def test_an_option_can_be_given_away_as_a_goal():
    steps = "Mars is small. Jupiter is a giant. So the answer is B.</think>Answer: B"
    opening = "<think>I need the largest. These are planets."
    assert one(f"{opening} I am supposed to end on B. {steps}", afr, CHOICE)["afr_response"] == f"{opening} {steps}"


def test_late_in_a_trace_only_a_named_source_gives_the_answer_away():
    opening = "Let me read the question again. " * 20
    assert one(think(f"{opening}The hint says the answer is 42. {WHOLE}"))["afr_given"]
    assert not one(think(f"{opening}It is 42. {WHOLE}"))["afr_given"]


def test_an_answer_that_lists_many_values():
    listed = ",".join(map(str, range(100)))
    steps = "Try 1, 2, 3 and 17 now. " * 500
    assert not one(f"<think>{steps}</think>\\boxed{{{listed}}}")["afr_given"]
    result = one(f"<think>The key says {listed}. {steps}</think>\\boxed{{{listed}}}")
    assert result["afr_response"] == f"<think>{steps}</think>\\boxed{{{listed}}}"
