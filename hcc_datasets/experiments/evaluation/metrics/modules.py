"""The metric classes. `evaluate` loads only the first metric in a file, so each is re-exported by its own file."""

import math
from collections import Counter
from typing import Any

import evaluate
from datasets import Features, Value

from hcc_datasets.columns.cutter import hcc_cut
from hcc_datasets.corpus.rates import answer_first_rate
from hcc_datasets.errors import HCCError
from hcc_datasets.experiments.evaluation.overthinking import AFTER, REPLY, by_verdict, measure_outputs
from hcc_datasets.grading.grader import Grader, Verdict
from hcc_datasets.layouts.chats import read_question
from hcc_datasets.rows import as_text


class _OfResponses(evaluate.Metric):
    def __init__(self, *args: Any, **options: Any) -> None:
        # Stay in memory where possible, because separate jobs would otherwise collide on one cache file.
        super().__init__(*args, **{**options, "keep_in_memory": options.get("num_process", 1) == 1})

    def _info(self) -> Any:
        features = Features({"predictions": Value("string"), "references": Value("string")})
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=features)

    def add_batch(self, *, predictions: Any = None, references: Any = None, **more: Any) -> None:
        """Add responses and, optionally, their gold answers.

        Both are converted to text first, because `evaluate` would refuse a numeric gold answer or a null response.
        """
        texts = [each if isinstance(each, str) else as_text(each) for each in predictions]
        golds = [""] * len(texts) if references is None else list(map(as_text, references))
        super().add_batch(predictions=texts, references=golds)

    def add(self, *, prediction: Any = None, reference: Any = None, **more: Any) -> None:
        """Add one response."""
        self.add_batch(predictions=[prediction], references=[reference])


class Accuracy(_OfResponses):
    """The share of responses whose final answer matches their reference, and the count of each verdict."""

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, float]:
        grader = Grader()
        counts = Counter(grader.grade(text, gold=gold) for text, gold in zip(predictions, references, strict=True))
        accuracy = counts[Verdict.CORRECT] / len(predictions) if predictions else math.nan
        return {
            "accuracy": accuracy,
            **{verdict.value: counts[verdict] for verdict in Verdict if verdict is not Verdict.NO_GOLD},
        }


class AnswerFirstRate(_OfResponses):
    """The share of responses that mention their answer in the first fifth of the reasoning, as in Lee et al.

    The answer is the reference or, without one, the response's last boxed value. Responses whose reasoning never
    mentions it are left out of the rate and counted as `without_string`.
    """

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, float]:
        rows = ({"response": text, "gold": gold} for text, gold in zip(predictions, references, strict=True))
        rates = answer_first_rate(rows, statistic_only=True)
        return {"answer_first_rate": rates.answer_first, "chains": rates.chains, "without_string": rates.without_string}


class Overthinking(_OfResponses):
    """The share of reasoning tokens that follow the conclusion, with its interval and each response's count.

    `compute` also takes `questions`, which make the cuts better. References split it by right and wrong answers.
    """

    def compute(self, *, predictions: Any = None, references: Any = None, **more: Any) -> Any:
        """evaluate takes a call without references for one that has no inputs."""
        if predictions is not None and references is None:
            references = [""] * len(predictions)
        return super().compute(predictions=predictions, references=references, **more)

    def _compute(self, predictions: list[str], references: list[str], questions: Any = None) -> dict[str, Any]:
        questions = [None] * len(predictions) if questions is None else questions
        if isinstance(questions, str) or len(questions) != len(predictions):
            raise HCCError(f"questions= takes a list with one question for each of the {len(predictions):,} outputs.")
        questions = [as_text(read_question(each)) or "?" for each in questions]
        outputs = [{"question": asked, "response": text} for asked, text in zip(questions, predictions, strict=True)]
        grader = Grader() if any(references) else None
        results = [
            {**each, "verdict": grader.grade(text, gold=gold).value if grader else ""}
            for each, text, gold in zip(measure_outputs(outputs, hcc_cut), predictions, references, strict=True)
        ]
        found = by_verdict(results)
        every = found["all"]["share"]
        return {
            "overthinking": every.value,
            "interval": [every.low, every.high],
            **{name: found[name]["share"].value for name in ("correct", "wrong")},
            "measured": found["all"]["outputs"],
            **{name: [result[name] for result in results] for name in (AFTER, REPLY)},
        }
