"""`preference_pairs` and `hcc pairs`."""

import pytest
from corpora import CORPORA, KEPT, QUESTION, REPLY, WHOLE, chat, jsonl, numbered, think, turn
from datasets import Dataset, DatasetDict, load_dataset

from hcc_datasets import HCCError, preference_pairs

ROWS = [{"question": QUESTION, "response": text} for text in (think(KEPT), think(WHOLE), "<think>Open", None)]


def test_only_a_cut_gives_a_pair():
    expected = [{"prompt": QUESTION, "chosen": think(KEPT), "rejected": think(WHOLE)}]
    ds = Dataset.from_list(ROWS)
    assert preference_pairs(ds).to_list() == list(preference_pairs(ds.to_iterable_dataset())) == expected
    assert preference_pairs(DatasetDict(test=ds))["test"].to_list() == expected


@pytest.mark.parametrize("options", [{"min_removed": 0.9}, {"min_confidence": 1}])
def test_a_small_or_unsure_cut_gives_none(options):
    pairs = preference_pairs(Dataset.from_list(ROWS), **options)
    assert (len(pairs), pairs.column_names) == (0, ["prompt", "chosen", "rejected"])


def test_a_chat_keeps_its_earlier_turns():
    before = [turn("system", "Be brief."), turn("user", "Hello."), turn("assistant", "Hi."), turn("user", QUESTION)]
    rows = [{"messages": [*before, turn("assistant", think(WHOLE))]}]
    [pair] = preference_pairs(Dataset.from_list(rows))
    assert pair == {"prompt": before, "chosen": chat(think(KEPT))[1:], "rejected": chat(think(WHOLE))[1:]}


def test_a_prompt_loses_neither_its_spacing_nor_its_system_prompt():
    [plain] = preference_pairs(Dataset.from_list([{"prompt": f"{QUESTION}\n\n", "completion": think(WHOLE)}]))
    assert plain["prompt"] == f"{QUESTION}\n\n"
    [pair] = preference_pairs(Dataset.from_list([{**ROWS[1], "system": "Be brief."}]))
    assert pair["prompt"] == [turn("system", "Be brief."), turn("user", QUESTION)]


EARLIER = [turn("user", "Hello."), turn("assistant", "Hi."), turn("user", QUESTION)]
RENDERED = "".join(f"<|im_start|>{each['role']}\n{each['content']}<|im_end|>\n" for each in EARLIER)


@pytest.mark.parametrize(
    "row",
    [
        {"text": f"{RENDERED}<|im_start|>assistant\n{think(WHOLE)}<|im_end|>"},
        {"conversations": [["Hello.", "Hi."], [QUESTION, think(WHOLE)]]},
        {"messages": [*EARLIER, turn("assistant", think(WHOLE))], "response": think(WHOLE)},
        {"prompt": EARLIER, "reasoning": f"<think>\n{WHOLE}\n</think>", "answer": REPLY},
    ],
)
def test_the_prompt_is_the_earlier_turns_and_nothing_else(row):
    [pair] = preference_pairs(Dataset.from_list([row]))
    assert (pair["prompt"], pair["chosen"]) == (EARLIER, [turn("assistant", think(KEPT))])


@pytest.mark.parametrize("name", CORPORA)
def test_any_layout_gives_whole_responses(name):
    [pair] = preference_pairs(Dataset.from_list([CORPORA[name].make(WHOLE)]), conversational=True)
    chosen, rejected = (pair[side][0]["content"] for side in ("chosen", "rejected"))
    assert QUESTION in [each["content"] for each in pair["prompt"] if each["role"] == "user"][-1]
    assert chosen == rejected.replace(WHOLE, KEPT) != rejected
    assert QUESTION not in chosen


def test_a_trace_that_stops_before_its_answer_is_rejected_too():
    _, early = preference_pairs(Dataset.from_list(ROWS), too_early=True)
    reasoning, _, reply = early["rejected"].partition("\n</think>\n\n")
    assert (early["chosen"], reply) == (think(KEPT), REPLY)
    assert think(KEPT).startswith(reasoning)
    assert "42" not in reasoning


def test_refusals():
    with pytest.raises(HCCError, match="takes a Dataset"):
        preference_pairs(ROWS)
    with pytest.raises(HCCError, match="shares from 0 to 1"):
        preference_pairs(Dataset.from_list(ROWS), min_removed=10)


def test_the_command(hcc, tmp_path):
    (tmp_path / "in.jsonl").write_text(jsonl(ROWS))
    with pytest.raises(SystemExit, match="None of the 4 rows"):
        hcc("pairs", "in.jsonl", "--output", "out", "--min-removed", 0.9)
    assert "Wrote 1 pairs from 4 rows" in hcc("pairs", "in.jsonl", "--output", "out")
    assert load_dataset("out")["train"].to_list() == preference_pairs(Dataset.from_list(ROWS)).to_list()


@pytest.mark.slow
@pytest.mark.parametrize("conversational", [False, True])
def test_a_real_dpo_step_favours_the_cut_trace(tiny_backbone, tmp_path, conversational):
    from trl import DPOConfig, DPOTrainer

    pairs = preference_pairs(Dataset.from_list(numbered(85)[-1:]), conversational=conversational)
    settings = {"max_steps": 2, "learning_rate": 1e-2, "logging_steps": 1, "use_cpu": True, "bf16": False}
    trainer = DPOTrainer(str(tiny_backbone), args=DPOConfig(str(tmp_path), **settings), train_dataset=pairs)
    trainer.train()
    first, second = (entry["rewards/margins"] for entry in trainer.state.log_history[:2])
    assert second > first == pytest.approx(0, abs=1e-4)
