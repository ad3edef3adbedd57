"""`segment`: split each row's reasoning into sentences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from datasets import Features, List, Value

from hcc_datasets.columns.batches import Batch, Versioned, to_rows, with_columns
from hcc_datasets.layouts.detection import Columns
from hcc_datasets.traces.spans import Span


class Segmenter(Versioned):
    """Adds `hcc_sentence_starts` and `hcc_sentence_ends`, which are empty where a row has no reasoning to split."""

    def __init__(
        self,
        *,
        question_column: str | None = None,
        response_column: str | Sequence[str] | None = None,
        reasoning_column: str | None = None,
        trace_index: int | None = None,
    ) -> None:
        self.columns = Columns.of(question_column, response_column, reasoning_column, trace_index)

    @property
    def features(self) -> Features:
        """The types of the added columns."""
        return Features({name: List(Value("int64")) for name in ("hcc_sentence_starts", "hcc_sentence_ends")})

    def __call__(self, batch: Batch, *indices_or_rank: object) -> Any:
        exchanges = self.columns.read(to_rows(batch), needs_question=False)
        rows = [sentence_columns(exchange.sentences()) for exchange in exchanges]
        return with_columns(batch, {name: [row[name] for row in rows] for name in self.features}, self.features)


def sentence_columns(sentences: Sequence[Span]) -> dict[str, np.ndarray]:
    starts, ends = np.array(sentences, dtype=np.int64).reshape(-1, 2).T
    return {"hcc_sentence_starts": starts, "hcc_sentence_ends": ends}


segment = Segmenter()
