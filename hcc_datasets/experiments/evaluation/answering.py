"""Get a student's outputs for `hcc eval`: generate them with transformers or a server, or read them from a file."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from datasets.utils import tqdm

from hcc_datasets.digests import seed_of
from hcc_datasets.errors import HCCError
from hcc_datasets.experiments.problems import Problem
from hcc_datasets.labelling.journal import Entry, Journal
from hcc_datasets.labelling.server import Sampling, Server
from hcc_datasets.rows import as_text

GROUPS = ("level", "difficulty", "subject", "category", "high-level domain")
Chats = Mapping[str, list[dict[str, str]]]
Answerer = Callable[[Journal, Chats], list[str]]
"""A function that adds a reply to the journal for each chat, and returns any warnings."""


def by_server(server: Server, sampling: Sampling, seed: int, concurrency: int) -> Answerer:
    def ask(key: str, messages: list[dict[str, str]]) -> Entry:
        return server.ask(messages, sampling, seed=seed_of(key, seed), like_local=True)._asdict()

    def answer(journal: Journal, chats: Chats) -> list[str]:
        jobs = {key: partial(ask, key, messages) for key, messages in chats.items()}
        if failures := journal.fill(jobs.items(), total=len(jobs), concurrency=concurrency, label="Answering"):
            raise HCCError(server.warnings(failures)[0] + " There is no accuracy until every problem has an answer.")
        return server.warnings(Counter())

    return answer


@dataclass(frozen=True)
class LocalModel:
    name: str
    sampling: Sampling
    seed: int
    batch_size: int
    device: str | None = None
    dtype: str | None = None

    def __call__(self, journal: Journal, chats: Chats) -> list[str]:
        if all(key in journal for key in chats):
            return []
        import torch
        from transformers import GenerationConfig

        from hcc_datasets.columns.workers import Hardware
        from hcc_datasets.experiments.students.student import Student
        from hcc_datasets.model.backbone import context_length

        device, dtype = Hardware.of(self.device, self.dtype, None).settle()
        student = Student.open(self.name)
        model = student.load(dtype).to(device).eval()
        stops, sampling, context = model.generation_config.eos_token_id, self.sampling, context_length(model)
        # Replace the config, so that the model's own repetition penalty or temperature does not apply.
        model.generation_config = GenerationConfig(eos_token_id=stops, pad_token_id=student.tokenizer.pad_token_id)
        options = {"do_sample": True, **{name: getattr(sampling, name) for name in ("temperature", "top_p", "top_k")}}
        prompts = {key: student.encode(student.prompt(messages)) for key, messages in chats.items()}
        # Batch finished prompts too, so that a resumed run has the same batches and samples as an uninterrupted one.
        order = sorted(prompts, key=lambda key: (-len(prompts[key]), key))
        batches = [order[start : start + self.batch_size] for start in range(0, len(order), self.batch_size)]
        if (longest := len(prompts[order[0]])) >= context:
            raise HCCError(
                f"A prompt has {longest:,} tokens, which leaves no room to answer in the {context:,}-token context of "
                f"{self.name}. Remove that problem, or use a model with a longer context."
            )

        def answer(keys: list[str]) -> None:
            padded = student.tokenizer.pad(
                {"input_ids": [prompts[key] for key in keys]}, padding_side="left", return_tensors="pt"
            )
            width = padded["input_ids"].shape[1]
            torch.manual_seed(seed_of(keys[0], self.seed))
            limit = min(sampling.max_tokens, context - width)
            generated = model.generate(
                **padded.to(device), max_new_tokens=limit, **(options if sampling.temperature else {})
            )
            for key, ids in zip(keys, generated[:, width:].tolist(), strict=True):
                response, truncated = student.response(ids, stops)
                count = next((index + 1 for index, token in enumerate(ids) if token in stops), len(ids))
                if key not in journal:
                    journal.add(key, {"response": response, "truncated": truncated, "completion_tokens": count})

        for keys in tqdm([keys for keys in batches if not all(key in journal for key in keys)], desc="Answering"):
            _in_halves_if_need_be(answer, keys)
        is_short = sampling.max_tokens > context - longest
        return [f"The model's context of {context:,} tokens limits some outputs to less than --max-tokens."] * is_short


def _in_halves_if_need_be(answer: Callable[[list[str]], None], keys: list[str]) -> None:
    from hcc_datasets.model.devices import is_out_of_memory

    try:
        return answer(keys)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
    # This is outside the handler, whose traceback holds the failed batch's tensors.
    if len(keys) == 1:
        raise MemoryError(
            "A single answer does not fit in the device's memory. Lower --max-tokens, or serve the model and give "
            "--server."
        )
    for half in (keys[: len(keys) // 2], keys[len(keys) // 2 :]):
        _in_halves_if_need_be(answer, half)
    return None


def output_of(problem: Problem, reply: Entry) -> Entry:
    groups = {name: as_text(value) for name, value in problem.row.items() if name.lower() in GROUPS}
    return {
        "question": problem.question,
        "response": reply["response"],
        "gold": problem.gold,
        "truncated": reply["truncated"],
        "completion_tokens": reply["completion_tokens"],
        "task_id": as_text(problem.row.get("task_id")),
        "groups": groups,
    }
