"""`segment`: the sentences of each row's reasoning."""

from typing import Any

import numpy as np
from datasets import Features, List, Value

import hcc_datasets
from hcc_datasets.traces.layouts import Batch, Columns
from hcc_datasets.traces.trace import find_sentences


class Segmenter:
    """Adds `hcc_sentence_starts` and `hcc_sentence_ends`, which are empty where a row has no reasoning to split."""

    def __init__(
        self,
        *,
        question_column: str | None = None,
        response_column: str | None = None,
        messages_column: str | None = None,
    ) -> None:
        self.columns = Columns(question_column, response_column, messages_column)

    @property
    def features(self) -> Features:
        """The types of the added columns."""
        return Features({name: List(Value("int64")) for name in ("hcc_sentence_starts", "hcc_sentence_ends")})

    def __call__(self, batch: Batch, *indices_or_rank: object) -> dict[str, list[np.ndarray]]:
        rows = [find_sentences(response) for _, response in self.columns.read(batch, needs_question=False)]
        return {
            "hcc_sentence_starts": [np.array([span.start for span in row], dtype=np.int64) for row in rows],
            "hcc_sentence_ends": [np.array([span.end for span in row], dtype=np.int64) for row in rows],
        }

    def __getstate__(self) -> dict[str, Any]:
        """`map` hashes this to find its cache, which another version of the package must not share."""
        return {**self.__dict__, "version": hcc_datasets.__version__}


segment = Segmenter()
