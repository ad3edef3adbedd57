"""The options, common to all map functions, that say which of a row's traces they describe."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import hcc_datasets
from hcc_datasets.errors import HCCError
from hcc_datasets.traces.exchanges import Exchange
from hcc_datasets.traces.layouts import Columns
from hcc_datasets.traces.paths import Row


class Versioned:
    def __getstate__(self) -> dict[str, Any]:
        """`map` hashes this to find its cache, which another version of the package must not share."""
        return {**self.__dict__, "version": hcc_datasets.__version__}


@dataclass(frozen=True)
class Reader:
    columns: Columns
    trace_index: int | None

    @classmethod
    def of(
        cls,
        question_column: str | None,
        response_column: str | Sequence[str] | None,
        reasoning_column: str | None,
        trace_index: int | None,
    ) -> "Reader":
        if not isinstance(trace_index, int | None):
            raise HCCError(f"trace_index is a position such as 0 or -1, not {trace_index!r}.")
        responses = (response_column,) if isinstance(response_column, str) else tuple(response_column or ())
        return cls(Columns(question_column, responses, reasoning_column), trace_index)

    def read(self, rows: Sequence[Row], *, needs_question: bool = True) -> list[Exchange]:
        if not rows:
            return []
        layout = self.columns.detect(rows, needs_question=needs_question)
        return [layout.main(row, self.trace_index) for row in rows]
