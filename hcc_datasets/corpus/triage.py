"""Choose which of a row's traces go to the cutter, and apply the answer-first rules to them before the cut.

Those rules flag a trace that states its answer before deriving it. The gold answer is the row's known correct one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from hcc_datasets.answer_first.excision import Excision, excise
from hcc_datasets.answer_first.statistic import Position, published_position
from hcc_datasets.errors import HCCError
from hcc_datasets.grading.grader import Grader, Verdict
from hcc_datasets.labelling.corrections import Correction, key_of
from hcc_datasets.layouts.exchanges import Exchange
from hcc_datasets.layouts.gold import find_gold
from hcc_datasets.layouts.layout import Layout
from hcc_datasets.layouts.selection import Selection, is_programming
from hcc_datasets.rows import Row
from hcc_datasets.traces.status import Status
from hcc_datasets.traces.trace import Trace

Key = tuple[str, str, str]


class Found(NamedTuple):
    exchange: Exchange
    trace: Trace | Status
    key: Key | None = None
    """The question, reasoning and reply that the model reads. Traces with the same key are scored only once."""
    position: Position = Position()
    excision: Excision = Excision()
    original: Trace | None = None
    """The row's first trace with this reasoning. Every copy gets the same cut as this one."""
    correction: Correction | None = None

    def after(self, status: str) -> "Found":
        """Mark this trace as left alone if the cutter found it open-ended, which is not known before it has run."""
        return Found(self.exchange, Status.OPEN_ENDED) if status == Status.OPEN_ENDED.value else self


def main_of(found: Sequence[Found], main: Exchange) -> Found:
    same = (each for each in found if (each.exchange.path, each.exchange.within) == (main.path, main.within))
    return next(same, Found(main, Status.MISSING))


@dataclass(frozen=True)
class Triage:
    selection: Selection
    programming: bool
    grader: Grader | None
    gold_column: str | None
    rule: str
    corrections: Mapping[str, Correction] = field(default_factory=dict)

    def check(self, layout: Layout, sample: Sequence[Row]) -> None:
        self.selection.check(sample[0])
        if not any(find_gold(row, layout, self.gold_column).text for row in sample) and self.grader:
            raise HCCError("Found no gold answers to grade the traces against. Name their column with --gold-column.")

    def find(self, layout: Layout, row: Row) -> list[Found]:
        exchanges = layout.exchanges(row)
        if not self.selection.has(row):
            return [Found(exchange, Status.NOT_SELECTED) for exchange in exchanges]
        gold = find_gold(row, layout, self.gold_column).text
        # Copies are treated like the first trace, even if they word the question differently or lack the reply.
        fates: dict[str, Trace | Status] = {}
        found = []
        for exchange in exchanges:
            trace, correction = self._parse(exchange)
            if isinstance(trace, Status):
                found.append(Found(exchange, trace))
                continue
            if trace.reasoning not in fates:
                spared = self._spared(row, exchange, trace, gold, is_corrected=bool(correction))
                fates[trace.reasoning] = spared or trace
            if isinstance(original := fates[trace.reasoning], Status):
                found.append(Found(exchange, original))
                continue
            key = (original.question, original.reasoning, original.reply)
            position = published_position(trace.response, trace.parts, gold)
            excision = excise(
                trace if trace.question == key[0] else replace(trace, question=key[0]), position, gold, self.rule
            )
            found.append(Found(exchange, trace, key, position, excision, original, correction))
        return found

    def _parse(self, exchange: Exchange) -> tuple[Trace | Status, Correction | None]:
        """A label shows that an untagged text is a chain of thought, so that needs no other evidence."""
        if not self.corrections:
            return exchange.parse(), None
        trace = exchange.parse(needs_evidence=False)
        correction = self.corrections.get(key_of(trace)) if isinstance(trace, Trace) else None
        is_settled = correction or isinstance(trace, Status) or trace.parts.tagged
        return trace if is_settled else exchange.parse(), correction

    def _spared(self, row: Row, exchange: Exchange, trace: Trace, gold: str, *, is_corrected: bool) -> Status | None:
        if not (self.programming or is_corrected) and is_programming(row, trace):
            return Status.PROGRAMMING
        verdict = self.grader.grade(exchange.text, gold=gold, reply=exchange.reply) if self.grader else Verdict.CORRECT
        return {Verdict.CORRECT: None, Verdict.WRONG: Status.INCORRECT}.get(verdict, Status.NOT_GRADED)
