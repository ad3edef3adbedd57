"""The options, common to all map functions, that say which of a row's traces they describe."""

from collections.abc import Sequence
from dataclasses import dataclass

from hcc_datasets.errors import HCCError
from hcc_datasets.traces.exchanges import Exchange
from hcc_datasets.traces.layouts import Columns
from hcc_datasets.traces.paths import Row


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
