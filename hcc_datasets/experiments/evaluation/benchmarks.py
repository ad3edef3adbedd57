"""The benchmarks that have a short name, and a check for benchmark problems that occur in the training data."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_START_WORDS = 8


class Benchmark(NamedTuple):
    source: str
    config: str | None = None
    split: str | None = "test"
    code: bool = False


BENCHMARKS = {
    "math500": Benchmark("HuggingFaceH4/MATH-500"),
    "amc23": Benchmark("math-ai/amc23"),
    "gsm8k": Benchmark("openai/gsm8k", "main"),
    "aime24": Benchmark("HuggingFaceH4/aime_2024", split="train"),
    "aime25": Benchmark("math-ai/aime25"),
    "mmlu": Benchmark("cais/mmlu", "all"),
    "gpqa": Benchmark("Idavidrein/gpqa", "gpqa_diamond", "train"),
    "mbpp+": Benchmark("evalplus/mbppplus", code=True),
    "humaneval+": Benchmark("evalplus/humanevalplus", code=True),
}


def seen_in_training(problems: Sequence[str], questions: Iterable[str]) -> list[str]:
    """Return the problems that occur word for word in a training question, ignoring case and markup."""
    by_start: dict[tuple[str, ...], list[tuple[str, list[str]]]] = defaultdict(list)
    for problem in problems:
        words = _words(problem)
        by_start[tuple(words[:_START_WORDS])].append((problem, words))
    sizes, found = set(map(len, by_start)) - {0}, set()
    for words in map(_words, questions):
        for size in sizes:
            # A short problem, such as a bare sum, can occur in others by chance, so it must be the whole question.
            for start in range(len(words) - size + 1 if size == _START_WORDS else int(len(words) == size)):
                candidates = by_start.get(tuple(words[start : start + size]), ())
                found |= {key for key, whole in candidates if words[start : start + len(whole)] == whole}
    return sorted(found)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+|[-+*/=<>]", text.lower())
