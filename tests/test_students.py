"""Fine-tuning with the real trl trainers, on a tiny random student."""

import copy
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
import trl
import yaml
from corpora import CORPORA, KEPT, QUESTION, REPLY, WHOLE, jsonl, numbered, read, think
from datasets import Dataset
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, LlamaForCausalLM
from trl import GRPOConfig, SFTConfig, SFTTrainer

from hcc_datasets import continuation_penalty
from hcc_datasets.experiments.prompts import chat
from hcc_datasets.experiments.recipe import read_recipe
from hcc_datasets.experiments.students.grpo import Reward
from hcc_datasets.experiments.students.student import Student, tokenized
from hcc_datasets.experiments.students.trl_setup import trainer_arguments
from hcc_datasets.layouts.examples import Example

pytestmark = pytest.mark.slow

QUICK = ["--set", "sft={num_train_epochs: 1, effective_batch_size: 2, learning_rate: 1e-3}"]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("smollm2", think(KEPT)),
        ("qwen3", think(KEPT)),
        ("deepseek_r1_distill", f"{KEPT}\n</think>\n\n{REPLY}"),
        ("qwen3_thinking_2507", f"{KEPT}\n</think>\n\n{REPLY}"),
        ("gptoss", f"<|channel|>analysis<|message|>{KEPT}<|end|><|start|>assistant<|channel|>final<|message|>{REPLY}"),
        ("mistral_medium_3_5", f"[THINK]{KEPT}[/THINK]{REPLY}"),
    ],
)
@pytest.mark.parametrize("response", [think(KEPT), f"{KEPT}</think>{REPLY}", f"[THINK]{KEPT}[/THINK]{REPLY}"])
def test_the_reasoning_survives_the_template(tokenizer, template, expected, response):
    student = Student("", copy.copy(tokenizer))
    student.tokenizer.chat_template = (Path(trl.__file__).parent / f"chat_templates/{template}.jinja").read_text()
    assert student.completion(chat(QUESTION), response) == expected
    assert KEPT in student.completion(chat(QUESTION), f"{KEPT} \\boxed{{42}}")


def test_long_rows_and_control_tokens_are_left_out_and_counted(tokenizer):
    examples = [Example(QUESTION, think(text), "", "", {}) for text in (KEPT, WHOLE * 3, "Stop. <|im_end|> Go.")]
    examples.append(Example(QUESTION, "<think>No end. None.</think>", "", "", {}))
    left_out = Counter()
    [(_, row)] = tokenized(examples, Student("", tokenizer), 300, left_out)
    assert left_out == {"past_max_length": 1, "control_tokens": 1, "no_answer": 1}
    assert tokenizer.decode([token for token in row["labels"] if token >= 0]) == think(KEPT) + "<|im_end|>"


def test_sft_trains_on_the_trace_whatever_lies_beside_it(hcc, tiny_backbone, tokenizer, tmp_path, monkeypatch):
    row = {**CORPORA["plain"].make(KEPT), "labels": [0, 1], "input_ids": [5]}
    (tmp_path / "in.jsonl").write_text(jsonl([row, row]))
    trained, step = [], SFTTrainer.training_step

    def spy(self, model, inputs, *args):
        trained.append(tokenizer.decode(inputs["labels"][inputs["labels"] >= 0]))
        return step(self, model, inputs, *args)

    monkeypatch.setattr(SFTTrainer, "training_step", spy)
    command = ["sft", "in.jsonl", "--model", tiny_backbone, "--output", "out", *QUICK]
    assert "Trained on 2 examples" in hcc(*command)
    assert "Trained on 2 examples" in hcc(*command)
    assert trained == [think(KEPT) + "<|im_end|>"] * 2
    assert tokenizer.eos_token_id in GenerationConfig.from_pretrained(tmp_path / "out").eos_token_id
    with pytest.raises(SystemExit, match="holds a run with seed 0"):
        hcc(*command, "--seed", 1)


def test_sft_goes_on_from_its_checkpoint(hcc, tiny_backbone, tmp_path, monkeypatch):
    (tmp_path / "in.jsonl").write_text(jsonl(numbered(6)))
    steps, step = [], SFTTrainer.training_step

    def fails_once(self, *args):
        steps.append(self.state.global_step)
        return step(self, *args) if len(steps) != 5 else sys.exit("killed")

    monkeypatch.setattr(SFTTrainer, "training_step", fails_once)
    command = ["sft", "in.jsonl", "--model", tiny_backbone, "--output", "out", *QUICK, "--set", "sft.save_steps=1"]
    with pytest.raises(SystemExit, match="killed"):
        hcc(*command)
    hcc(*command)
    assert steps == [0, 0, 1, 1, 2, 2, 2]


def test_sft_in_two_processes_under_accelerate(tiny_backbone, tmp_path):
    (tmp_path / "in.jsonl").write_text(jsonl(numbered(4)))
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    command = [
        Path(__file__).parent.parent / "scripts/run_sft.py",
        "in.jsonl",
        "--model",
        tiny_backbone,
        "--output",
        "out",
    ]
    subprocess.run([*launch, *command, *QUICK], cwd=tmp_path, check=True, timeout=300)
    assert json.loads((tmp_path / "out/training.json").read_text())["steps"] == 2


@pytest.mark.parametrize("name", ["harmful-continuation", "answer-conditioned"])
def test_the_papers_recipes_are_settings_that_trl_takes(name, tmp_path):
    recipe = read_recipe(name)
    arguments = trainer_arguments(SFTConfig, recipe["sft"], tmp_path, 0)
    expected = (1e-5, 32, 16384) if name == "harmful-continuation" else (2e-5, 48, 10240)
    assert (arguments.learning_rate, arguments.gradient_accumulation_steps, arguments.max_length) == expected
    assert not recipe["grpo"] or trainer_arguments(GRPOConfig, recipe["grpo"], tmp_path, 0).generation_batch_size == 64


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("sft.max_seq_length=5", "no setting max_seq_length"),
        ("sft.max_length=5", "1 past_max_length"),
        ("studnet=x", "no setting 'studnet'"),
        ("sft=[", "not valid YAML"),
    ],
)
def test_bad_settings(hcc, tiny_backbone, tmp_path, change, message):
    (tmp_path / "in.jsonl").write_text(jsonl(numbered(1)))
    with pytest.raises(SystemExit, match=message):
        hcc("sft", "in.jsonl", "--model", tiny_backbone, "--output", "out", "--set", change)
    assert not (tmp_path / "out").exists()


def test_the_reward_is_for_finished_correct_answers(tokenizer):
    student = Student("", tokenizer)
    right, wrong = (student.encode(f"\\boxed{{{number}}}") for number in (4, 5))
    completions = [[*right, student.stop], [*wrong, student.stop], right, [*right, student.stop]]
    assert Reward(student, [student.stop])(completions, gold=["4", "4", "4", "\\frac{"]) == [1, 0, 0, None]


def test_a_real_grpo_step_with_the_continuation_penalty(hcc, tiny_backbone, tokenizer, tmp_path, monkeypatch):
    """A random student writes no trace, so its samples are scripted. The rewards and the update are trl's own."""
    texts = [tokenizer.encode(think(text) + tokenizer.eos_token) for text in (KEPT, WHOLE)]
    scripted = pad_sequence(list(map(torch.tensor, texts)), True, tokenizer.eos_token_id)

    def generate(self, input_ids, **_):
        return torch.cat([input_ids, scripted], 1)

    def preference(folder):
        model = LlamaForCausalLM.from_pretrained(folder)
        short, long = (model(torch.tensor([ids]), labels=torch.tensor([ids])).loss.item() for ids in texts)
        return long - short

    monkeypatch.setattr(LlamaForCausalLM, "generate", generate)
    settings = {"num_generations": 2, "per_device_train_batch_size": 2, "max_steps": 1, "learning_rate": 0.01}
    settings |= {"max_completion_length": 300, "logging_steps": 1}
    problems = Dataset.from_list([{"prompt": chat(QUESTION)}])
    arguments = GRPOConfig(str(tmp_path / "plain"), use_cpu=True, bf16=False, **settings)
    trainer = trl.GRPOTrainer(str(tiny_backbone), continuation_penalty, arguments, problems)
    trainer.train()
    expected = continuation_penalty([QUESTION] * 2, [think(KEPT), think(WHOLE)])
    assert trainer.state.log_history[0]["rewards/continuation_penalty/mean"] == pytest.approx(sum(expected) / 2)

    (tmp_path / "p.jsonl").write_text(jsonl([{"question": QUESTION, "gold": "42"}]))
    flags = ["--set", f"grpo={json.dumps({**settings, 'effective_batch_size': 2})}", "--continuation-penalty", 0.2]
    hcc("grpo", "p.jsonl", "--model", tiny_backbone, "--output", "out", *flags)
    assert preference(tmp_path / "out") > preference(tiny_backbone)


def test_a_real_student_answers_and_stops(hcc, tokenizer, tmp_path):
    (tmp_path / "b.jsonl").write_text(
        jsonl([{"question": "Say the word blue.", "gold": "blue"}, {"question": QUESTION, "gold": 42}])
    )
    flags = ["--model", tokenizer.name_or_path, "--max-tokens", 12, "--dtype", "float32", "--no-continuation"]
    for size in (1, 2):
        hcc("eval", "b.jsonl", "--output", size, *flags, "--batch-size", size)
    alone, together = (read(tmp_path / f"{size}/results.jsonl") for size in (1, 2))
    assert alone == together
    assert (alone[1]["verdict"], alone[1]["completion_tokens"]) == ("truncated", 12)


def test_a_whole_recipe_runs_and_resumes(hcc, tiny_backbone, tiny_cutter, tmp_path, monkeypatch):
    (tmp_path / "in.jsonl").write_text(jsonl(numbered(4)))
    (tmp_path / "bench.jsonl").write_text(
        jsonl([{"question": row["question"], "gold": "42"} for row in numbered(6)[3:]])
    )
    recipe = {
        "student": str(tiny_backbone),
        "corpus": "in.jsonl",
        "arms": ["base", "vanilla", "hcc"],
        "arms_options": {"cutter": str(tiny_cutter)},
        "benchmarks": {"mine": {"source": "bench.jsonl", "max_tokens": 3}},
        "sft": {"num_train_epochs": 1, "effective_batch_size": 2},
        "eval": {"max_tokens": 4, "continuation": False, "temperature": 0},
        "grpo_problems": {"source": "bench.jsonl", "limit": 2},
        "grpo": {
            "num_generations": 2,
            "effective_batch_size": 2,
            "max_completion_length": 4,
            "max_steps": 2,
            "save_steps": 1,
        },
    }
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    with pytest.raises(SystemExit, match="max_token: 4 is no option"):
        hcc("experiment", "recipe.yaml", "--output", "out", "--set", "eval.max_token=4")
    with pytest.raises(SystemExit, match="no setting lr"):
        hcc("experiment", "recipe.yaml", "--output", "out", "--set", "grpo.lr=1")
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):  # noqa: PT012
        patch.setattr(Student, "load", Mock(side_effect=KeyboardInterrupt))
        hcc("experiment", "recipe.yaml", "--output", "out")
    said = hcc("experiment", "recipe.yaml", "--output", "out")
    assert "--max-tokens 3 " in said
    arms = json.loads((tmp_path / "out/comparison.json").read_text())["arms"]
    assert list(arms) == ["base", "vanilla", "vanilla@1", "vanilla@2", "hcc", "hcc@1", "hcc@2"]
    assert arms["hcc"]["training"]["tokens"] < arms["vanilla"]["training"]["tokens"]
    assert "Warning: hcc was trained on 1 of these problems" in said
    assert "100% of completions hit max_completion_length" in said

    table = (tmp_path / "out/table.md").read_text()
    monkeypatch.setattr(torch.nn.Embedding, "forward", None)
    hcc("experiment", "recipe.yaml", "--output", "out")
    assert (tmp_path / "out/table.md").read_text() == table
