"""Apply a student's chat template: build its prompt, keep the whole trace in its reply and find its stop token."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from jinja2 import TemplateError
from transformers import AutoModelForCausalLM

from hcc_datasets.corpus.token_counts import load_student_tokenizer
from hcc_datasets.errors import HCCError
from hcc_datasets.experiments.prompts import chat
from hcc_datasets.layouts.chats import REASONING_KEYS
from hcc_datasets.layouts.examples import Example
from hcc_datasets.traces.answers.marked import final_answer
from hcc_datasets.traces.delimiters import DELIMITERS, Parts, find_parts, in_think_tags

IGNORED = -100
Messages = list[dict[str, str]]
_QUESTION = chat("What is 1 + 1?")


@dataclass
class Student:
    name: str
    tokenizer: Any

    @classmethod
    def open(cls, name: str) -> "Student":
        tokenizer = load_student_tokenizer(name)
        if not tokenizer.chat_template or not tokenizer.eos_token:
            raise HCCError(
                f"{name} has no chat template or no end-of-text token. Use its instruct version, or save a copy of "
                "it with that version's tokenizer."
            )
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return cls(name, tokenizer)

    def load(self, dtype: torch.dtype) -> Any:
        """Load the model, set to stop where the template ends a turn. A base model's own stop token often differs."""
        try:
            model = AutoModelForCausalLM.from_pretrained(self.name, dtype=dtype, trust_remote_code=False)
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise HCCError(
                f"The model {self.name!r} could not be loaded ({cause}). Give a Hub model or its folder."
            ) from None
        own = model.generation_config.eos_token_id
        stops = [self.stop, self.tokenizer.eos_token_id, *(own if isinstance(own, list) else [own])]
        model.generation_config.eos_token_id = [stop for stop in dict.fromkeys(stops) if stop is not None]
        return model

    @property
    def folder(self) -> Path | None:
        return Path(self.name) if Path(self.name).is_dir() else None

    def prompt(self, messages: Messages) -> str:
        return self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    @cached_property
    def stop(self) -> int:
        """Return the id of the special token that the template puts after a reply, or else of the end-of-text token."""
        after = self._rendered(_QUESTION, {"content": "Two!"}).partition("Two!")[2].strip()
        first = self.encode(after)[:1]
        is_special = first and first[0] in self.tokenizer.added_tokens_decoder
        return first[0] if is_special else self.tokenizer.eos_token_id

    @cached_property
    def prefilled(self) -> str:
        """Return the opening reasoning tag that the template puts at the end of a prompt, or "" if there is none."""
        prompt = self.prompt(_QUESTION)
        return next((prompt[prompt.rindex(d.opener) :] for d in DELIMITERS if prompt.rstrip().endswith(d.opener)), "")

    def response(self, ids: list[int], stops: list[int]) -> tuple[str, bool]:
        """Return the generated text, after any prefilled opening tag, and whether the token limit cut it off."""
        end = next((index for index, token in enumerate(ids) if token in stops), None)
        return self.prefilled + self.tokenizer.decode(ids[:end]), end is None

    def completion(self, messages: Messages, response: str) -> str:
        """Return the text to train on after `prompt(messages)`. It has all of the reasoning, but no stop token."""
        parts, prompt = find_parts(response), self.prompt(messages)
        if not isinstance(parts, Parts):
            raise HCCError(f"Cannot train on a response with the status {parts.value}. Fix its tags or remove it.")
        reasoning, reply = parts.block.of(response).strip(), parts.reply
        if not parts.tagged and not self.prefilled:
            turns = [{"content": reasoning}]
        else:
            # If the prompt opens a reasoning tag, even an untagged trace must close it and then give an answer.
            answer = final_answer(reasoning)
            reply = reply or (answer.span.of(reasoning) if answer else "")
            turns = [{key: reasoning, "content": reply} for key in REASONING_KEYS]
            turns.append({"content": in_think_tags(reasoning, reply)})
        for turn in turns:
            whole = self._rendered(messages, turn)
            text = whole[len(prompt) :]
            start = text.find(reasoning) if whole.startswith(prompt) else -1
            if start >= 0 and (end := text.find(reply, start + len(reasoning))) >= 0:
                return text[: end + len(reply)]
        # Some templates, such as R1's, drop the reasoning, so write the turn as the model would generate it.
        delimiter = next((each for each in DELIMITERS if self.prefilled.startswith(each.opener)), None)
        return f"{reasoning}\n{delimiter.closer}\n\n{reply}" if delimiter else turns[-1]["content"]

    def _rendered(self, messages: Messages, turn: dict[str, str]) -> str:
        try:
            return self.tokenizer.apply_chat_template([*messages, {"role": "assistant", **turn}], tokenize=False)
        except TemplateError:
            return ""


def tokenized(
    examples: Sequence[Example], student: Student, max_length: int | None, left_out: Counter[str]
) -> Iterator[tuple[Example, dict[str, list[int]]]]:
    """Yield each example that can be trained on whole, with its tokens, and count the others in `left_out`.

    An example over `max_length` is left out because trl would truncate it and lose its answer.
    """
    control = re.compile("|".join(map(re.escape, student.tokenizer.all_special_tokens)))
    for example in examples:
        parts = find_parts(example.response)
        texts = [parts.block.of(example.response), parts.reply] if isinstance(parts, Parts) else [example.response]
        if any(map(control.search, [example.question, *texts])):
            left_out["control_tokens"] += 1
            continue
        lacks_reply = isinstance(parts, Parts) and not parts.reply and (parts.tagged or student.prefilled)
        if lacks_reply and not final_answer(texts[0]):
            left_out["no_answer"] += 1
            continue
        messages = chat(example.question)
        prompt = student.encode(student.prompt(messages))
        completion = [*student.encode(student.completion(messages, example.response)), student.stop]
        if max_length and len(prompt) + len(completion) > max_length:
            left_out["past_max_length"] += 1
            continue
        yield example, {"input_ids": prompt + completion, "labels": [IGNORED] * len(prompt) + completion}
