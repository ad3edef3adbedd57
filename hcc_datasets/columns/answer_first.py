"""`afr`: find where each trace first states its answer, and delete a given answer (one stated without derivation)."""

import math
from collections.abc import Sequence
from typing import Any

from datasets import Features, Value

from hcc_datasets.answer_first.excision import check_rule, excise
from hcc_datasets.answer_first.given import first_statement
from hcc_datasets.answer_first.statistic import FRAGMENT, Position, echoes_early, published_position
from hcc_datasets.columns.batches import Batch, Versioned, to_rows, with_columns
from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.detection import Columns
from hcc_datasets.layouts.exchanges import Exchange
from hcc_datasets.layouts.gold import find_gold, find_program
from hcc_datasets.layouts.layout import Layout
from hcc_datasets.rows import Row, is_text
from hcc_datasets.traces.answers.statements import Target
from hcc_datasets.traces.deletion import delete_spans
from hcc_datasets.traces.status import Status
from hcc_datasets.traces.trace import MAX_CHARACTERS

_STATISTIC = {
    "afr_position": Value("float64"),
    "afr_first": Value("bool"),
    "afr_answer_source": Value("string"),
    "afr_echo": Value("bool"),
    "afr_echo_source": Value("string"),
}
_REPAIR = {
    "afr_statement_position": Value("float64"),
    "afr_given": Value("bool"),
    "afr_given_start": Value("int64"),
    "afr_given_end": Value("int64"),
    "afr_response": Value("string"),
    "afr_status": Value("string"),
}
_SHORTEST_FRAGMENT = 8


class AnswerFirst(Versioned):
    """Adds the `afr_*` columns, for `ds.map(afr, batched=True)`. It needs no model.

    Args:
        answer: Which answer to look for. "gold" uses the gold answer, or the trace's own last boxed answer if the row
            has none. "box" always uses the boxed answer, as Lee et al. (arXiv 2607.14552) do for their rates.
        rule: What to delete in `afr_response`. "given" deletes the sentence that states the answer without derivation.
            "first_line" is the paper's rule: it deletes the line on which the answer first appears, if that is early.
        statistic_only: Add only the paper's statistic (how early the answer appears) and the echo columns.
        fragment: How many consecutive characters of a reference solution the start of the reasoning must repeat to
            count as an echo.
        gold_column, reference_column: Override the detected columns. A reference is a programming task's solution.
        question_column, response_column, reasoning_column, trace_index: As for `HCCCutter`.
    """

    def __init__(
        self,
        *,
        answer: str = "gold",
        rule: str = "given",
        statistic_only: bool = False,
        fragment: int = FRAGMENT,
        gold_column: str | None = None,
        reference_column: str | None = None,
        question_column: str | None = None,
        response_column: str | Sequence[str] | None = None,
        reasoning_column: str | None = None,
        trace_index: int | None = None,
    ) -> None:
        if answer not in ("gold", "box"):
            raise HCCError(f"answer must be 'gold' or 'box', not {answer!r}.")
        if not isinstance(fragment, int) or fragment < _SHORTEST_FRAGMENT:
            raise HCCError(f"fragment must be a number of characters, {_SHORTEST_FRAGMENT} or more, not {fragment!r}.")
        self.answer, self.rule, self.statistic_only = answer, check_rule(rule), statistic_only
        self.fragment, self.gold_column, self.reference_column = fragment, gold_column, reference_column
        self.columns = Columns.of(question_column, response_column, reasoning_column, trace_index, gold_column)

    @property
    def features(self) -> Features:
        """The types of the added columns."""
        return Features(_STATISTIC if self.statistic_only else _STATISTIC | _REPAIR)

    def __call__(self, batch: Batch, *indices_or_rank: object) -> Any:
        results = self.measure(to_rows(batch))
        return with_columns(batch, {name: [each[name] for each in results] for name in self.features}, self.features)

    def measure(self, rows: Sequence[Row]) -> list[dict[str, Any]]:
        """Return the added columns as one dict per row."""
        if not rows:
            return []
        layout = self.columns.detect(rows, needs_question=not self.statistic_only)
        return [self._measure(row, layout) for row in rows]

    def _measure(self, row: Row, layout: Layout) -> dict[str, Any]:
        exchange = layout.main(row, self.columns.trace_index)
        gold = find_gold(row, layout, self.gold_column).text if self.answer == "gold" else ""
        position, echo, echo_source = Position(), False, ""
        if not isinstance(parts := exchange.parts(), Status):
            response, reference = str(exchange.response), find_program(row, layout, self.reference_column)
            position = published_position(response, parts, gold)
            question = exchange.question if isinstance(exchange.question, str) else ""
            has_usable_reference = 0 < len(reference.text) <= MAX_CHARACTERS
            if has_usable_reference and len(question) <= MAX_CHARACTERS:
                echo = echoes_early(parts.block.of(response), reference.text, question, fragment=self.fragment)
                echo_source = reference.column
        statistic = dict(
            zip(_STATISTIC, (position.share, position.is_first, position.source, echo, echo_source), strict=True)
        )
        if self.statistic_only:
            return statistic
        return statistic | dict(zip(_REPAIR, self._repair(exchange, position, gold), strict=True))

    def _repair(self, exchange: Exchange, position: Position, gold: str) -> tuple[float, bool, int, int, str, str]:
        # A trace that was written with the answer in view often shows no second thoughts.
        if isinstance(trace := exchange.parse(needs_evidence=False), Status):
            return math.nan, False, -1, -1, str(exchange.response) if is_text(exchange.response) else "", trace.value
        block = trace.parts.block
        statement = first_statement(trace, Target(trace.answer or gold, trace.question))
        offset = trace.sentences[statement.sentence].start - block.start if statement else math.nan
        excision = excise(trace, position, gold, self.rule)
        response, given = delete_spans(trace.response, filter(None, [excision.deleted])), excision.given
        return offset / (block.end - block.start), bool(given), *(given or (-1, -1)), response, excision.status.value


afr = AnswerFirst()
