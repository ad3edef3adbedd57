"""Cut every trace in a row in place, keeping the row's columns and structure."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from datasets import Features

from hcc_datasets.answer_first.excision import check_rule
from hcc_datasets.columns.batches import Batch, rank_in, to_rows, with_columns
from hcc_datasets.columns.cuts import Cut, Prediction
from hcc_datasets.columns.cutter import HCCCutter, as_cutter
from hcc_datasets.corpus import token_counts
from hcc_datasets.corpus.fitting import RESCUED, TOO_LONG, ChatTemplate, fit_row
from hcc_datasets.corpus.records import RECORD, Record, stored_spans
from hcc_datasets.corpus.triage import Found, Key, Triage, main_of
from hcc_datasets.errors import HCCError
from hcc_datasets.grading.grader import Grader
from hcc_datasets.labelling.corrections import BY_CUTTER, BY_EDITOR, Correction, read_corrections
from hcc_datasets.layouts.exchanges import Exchange
from hcc_datasets.layouts.gold import describe_columns
from hcc_datasets.layouts.layout import Layout, main_exchange
from hcc_datasets.layouts.rewriting import Edit, rewrite
from hcc_datasets.layouts.selection import Selection
from hcc_datasets.rows import Row, spell
from hcc_datasets.traces.answers.choices import has_options
from hcc_datasets.traces.deletion import delete_spans
from hcc_datasets.traces.first_check import end_of_first_check
from hcc_datasets.traces.status import Status
from hcc_datasets.traces.trace import Trace

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

    from hcc_datasets.model import HCCModel


class Cleaned(NamedTuple):
    changed: dict[str, Any]
    record: Record


class Cleaner:
    """Cuts traces in place, for `Dataset.map` and Ray Data's `map_batches`. Most callers want `clean_dataset`.

    Args:
        cutter: An `HCCCutter`, or a Hub name, a folder or an `HCCModel` to build one from.
        only: Cut just the rows with these values, as in `{"domain": "math"}` or `{"source": ["a", "b"]}`.
        programming: Cut programming tasks too.
        answer_first: What to do when a trace states its answer before deriving it: "keep" it, "excise" (delete) that
            statement, or "drop" the row. Such traces are counted in every case.
        answer_first_rule: How to find such traces. "given" looks for a given answer, one stated without derivation.
            "first_line" is the rule of Lee et al.: it flags the line where the answer's string first occurs, if that
            is in the first fifth of the reasoning.
        only_correct: Cut just the traces whose answer matches the gold (known correct) answer.
        gold_column: The column that holds the gold answer. By default it is detected.
        tokenizer: The student model's tokenizer, or its name. It counts the savings and updates token-count columns.
        max_length: With `tokenizer`, cut only the rows that take more tokens than this under its chat template, and
            only as far as they need.
        drop_too_long: Drop the rows that no safe cut makes fit. By default they stay whole.
        corrections: A label file, whose cuts are used in place of the cutter's.
        record_column: Add a column of this name that says what happened to each row.
        options: Passed to `HCCCutter`, such as `risk` and `response_column`.
    """

    def __init__(
        self,
        cutter: HCCCutter | HCCModel | str | os.PathLike[str] | None = None,
        *,
        only: Mapping[str, object] | Sequence[str] | None = None,
        programming: bool = False,
        answer_first: str = "keep",
        answer_first_rule: str = "given",
        only_correct: bool = False,
        gold_column: str | None = None,
        tokenizer: PreTrainedTokenizerBase | str | os.PathLike[str] | None = None,
        max_length: int | None = None,
        drop_too_long: bool = False,
        corrections: str | os.PathLike[str] | None = None,
        record_column: str | None = None,
        **options: Any,
    ) -> None:
        cutter = as_cutter(cutter, options)
        if answer_first not in ("keep", "excise", "drop"):
            raise HCCError(f"answer_first must be 'keep', 'excise' or 'drop', not {answer_first!r}.")
        _check_fitting(max_length, tokenizer, drop_too_long, answer_first)
        self.cutter, self.max_length, self.drop_too_long = cutter, max_length, drop_too_long
        self.answer_first = answer_first
        grader = Grader() if only_correct else None
        programming = programming or cutter.programming
        labels = read_corrections(Path(corrections)) if corrections else {}
        self.triage = Triage(
            Selection.of(only), programming, grader, gold_column, check_rule(answer_first_rule), labels
        )
        self.tokenizer = os.fspath(tokenizer) if isinstance(tokenizer, os.PathLike) else tokenizer
        self.record_column = record_column
        self.layout: Layout | None = None

    @property
    def drops_rows(self) -> bool:
        return self.answer_first == "drop" or self.drop_too_long

    def with_labels(self, labels: Mapping[str, Correction]) -> Cleaner:
        """Return a copy that also follows `labels`, wherever its own corrections say nothing."""
        other = copy(self)
        other.triage = replace(self.triage, corrections={**labels, **self.triage.corrections})
        return other

    def fitted(self, sample: Sequence[Row]) -> Cleaner:
        """Check the options against `sample`, and return a copy that reads every batch with the sample's layout."""
        if self.record_column in sample[0]:
            raise HCCError(f"There is a column {self.record_column!r} already. Give another record_column.")
        fitted = copy(self)
        fitted.layout = self.layout_of(sample)
        self.triage.check(fitted.layout, sample)
        fitted.__dict__["_student"] = self._student
        if self.max_length:
            ChatTemplate(self._student)
        return fitted

    def describe(self, sample: Sequence[Row]) -> str:
        return describe_columns(self.layout_of(sample), sample, self.triage.gold_column)

    def warnings_about(self, sample: Sequence[Row]) -> list[str]:
        return token_counts.warnings_about(sample, recounted=self.tokenizer is not None)

    def __call__(self, batch: Batch, *indices_or_rank: object) -> Any:
        if self.drops_rows and not self.record_column:
            raise HCCError(
                "Rows cannot be dropped inside a map. Give a record_column and filter by its status, or use "
                "clean_dataset."
            )
        rows = to_rows(batch)
        return self.written_to(batch, rows, list(self.clean(rows, rank_in(indices_or_rank))))

    def written_to(self, batch: Batch, rows: Sequence[Row], results: Sequence[Cleaned]) -> Any:
        names = dict.fromkeys(name for result in results for name in result.changed)
        columns = {
            name: [result.changed.get(name, row[name]) for row, result in zip(rows, results, strict=True)]
            for name in names
        }
        if not self.record_column:
            return with_columns(batch, columns, Features())
        columns[self.record_column] = [result.record for result in results]
        return with_columns(batch, columns, Features({self.record_column: RECORD}))

    def clean(
        self, rows: Sequence[Row], rank: int | None = None, earlier: Sequence[Record] | None = None
    ) -> Iterator[Cleaned]:
        """Yield each row's result as soon as it is ready, reusing any probabilities in the `earlier` records."""
        if not rows:
            return
        layout = self.layout_of(rows)
        found = [self.triage.find(layout, row) for row in rows]
        known: dict[Key, Prediction] = {}
        pending: dict[Key, Trace] = {}
        for traces, record in zip(found, earlier or repeat({"traces": []}), strict=False):
            for index, (exchange, trace, key, *_) in enumerate(traces):
                if key and isinstance(trace, Trace) and key not in known and key not in pending:
                    if stored := _stored_probabilities(record, index, exchange, trace):
                        known[key] = self.cutter.recall(trace, stored)
                    else:
                        pending[key] = trace
        predicted = zip(pending, self.cutter.predict(pending.values(), rank), strict=True)
        for row, traces in zip(rows, found, strict=True):
            while any(each.key and each.key not in known for each in traces):
                known.update([next(predicted)])
            yield self._finish(layout, row, traces, known)

    def layout_of(self, rows: Sequence[Row]) -> Layout:
        return self.layout or replace(self.cutter.columns, gold=self.triage.gold_column).detect(rows)

    def cut(self, found: Found, prediction: Prediction | None) -> Cut:
        """Return what to delete from one trace: the text after its conclusion, and any early answer to be excised.

        `prediction` is None for a trace that is left alone.
        """
        trace, excised = found.trace, found.excision.deleted
        if isinstance(trace, Status):
            return Cut.left_alone(trace, found.exchange.response)
        prediction = cast(Prediction, prediction)
        if found.correction:
            cut = Cut.after(self._labelled_end(trace, found.correction), trace, *prediction)
        else:
            cut = Cut.of(self.cutter.choose(found.original or trace, prediction), trace, prediction)
        if excised and self.answer_first == "excise" and cut.status != Status.OPEN_ENDED.value:
            return cut.without(excised, trace, prediction.token_counts)
        return cut

    def fits_uncut(self, layout: Layout, row: Row) -> bool:
        return self.max_length is not None and ChatTemplate(self._student).length(layout, row) <= self.max_length

    def drops_for_answer_first(self, found: Sequence[Found]) -> bool:
        return self.answer_first == "drop" and any(each.excision.is_flagged for each in found)

    def _labelled_end(self, trace: Trace, correction: Correction) -> int:
        last_kept = correction.last_kept(trace)
        keeps_check = correction.by == BY_EDITOR and self.cutter.options.keep_check
        return end_of_first_check(trace, last_kept) if keeps_check else last_kept

    def _finish(self, layout: Layout, row: Row, found: list[Found], known: Mapping[Key, Prediction]) -> Cleaned:
        cuts = [self.cut(each, known[each.key] if each.key else None) for each in found]
        found = [each.after(cut.status) for each, cut in zip(found, cuts, strict=True)]
        is_dropped = self.drops_for_answer_first(found)
        pairs, fit = list(zip(found, cuts, strict=True)), ""
        if self.max_length and not is_dropped and self.triage.selection.has(row):
            pairs, fit = fit_row(ChatTemplate(self._student), self.max_length, layout, row, pairs, known)
            is_dropped = self.drop_too_long and fit == TOO_LONG
        if is_dropped:
            pairs = [(each, replace(cut, status=Status.DROPPED.value, deleted=())) for each, cut in pairs]
        firsts = {each.key: (each, cut) for each, cut in reversed(pairs) if each.key}
        sizes = [] if is_dropped else [self._tokens(each.trace, cut, known[key]) for key, (each, cut) in firsts.items()]
        changed, copies = rewrite(row, [Edit(each.exchange, each.trace, cut.deleted) for each, cut in pairs])
        if self._student is not None and not is_dropped and fit in ("", RESCUED):
            changed |= token_counts.recount(self._student, layout, {**row, **changed})
        record = {
            "status": self._status(row, pairs),
            "fit": fit,
            "confidence": min((cut.confidence for _, cut in pairs if cut.is_judged), default=math.nan),
            "risk_groups": [cut.risk_group for _, cut in firsts.values() if cut.risk_group],
            "tokens": sum(tokens for tokens, _ in sizes),
            "removed_tokens": sum(removed for _, removed in sizes),
            "past_calibration": any(
                len(key[1]) > self.cutter.longest_calibrated and bool(cut.deleted) and not each.correction
                for key, (each, cut) in firsts.items()
            ),
            "answer_first": any(each.position.is_first for each in found),
            "given": any(each.excision.given for each in found),
            "multiple_choice": any(has_options(question) for question, _, _ in firsts),
            "traces": [
                {
                    "path": spell(each.exchange.path),
                    "status": cut.status,
                    "confidence": cut.confidence,
                    "decided_by": _decided_by(each, cut),
                    "label": each.correction.key if each.correction else "",
                    "deleted": stored_spans(cut.deleted),
                    "cut_probs": cut.cut_probs,
                    "afr_position": each.position.share,
                    "given": stored_spans(filter(None, [each.excision.given])),
                }
                for each, cut in pairs
            ],
            "copies": [{"path": spell(path), "deleted": stored_spans(spans)} for path, spans in copies.items()],
        }
        return Cleaned(changed, record)

    def _status(self, row: Row, pairs: list[tuple[Found, Cut]]) -> str:
        for status in (Status.DROPPED, Status.CUT, Status.EXCISED):
            if any(cut.status == status.value for _, cut in pairs):
                return status.value
        if not self.triage.selection.has(row):
            return Status.NOT_SELECTED.value
        main = main_of([each for each, _ in pairs], main_exchange([each.exchange for each, _ in pairs]))
        return next((cut.status for each, cut in pairs if each is main), Status.MISSING.value)

    def _tokens(self, trace: Any, cut: Cut, prediction: Prediction) -> tuple[int, int]:
        """Return the number of tokens in the reasoning, and how many of them were removed."""
        if self._student is None:
            return int(prediction.token_counts.sum()), cut.removed_tokens
        kept = delete_spans(trace.reasoning, [span.shifted(-trace.sentences[0].start) for span in cut.deleted])
        before, after = (token_counts.count(self._student, [text]) for text in (trace.reasoning, kept))
        return before, before - after

    @cached_property
    def _student(self) -> PreTrainedTokenizerBase | None:
        return (
            token_counts.load_student_tokenizer(self.tokenizer) if isinstance(self.tokenizer, str) else self.tokenizer
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_student"}


def _decided_by(found: Found, cut: Cut) -> str:
    if not found.correction:
        return BY_CUTTER * bool(found.key)
    is_overruled = cut.status in (Status.FITS.value, Status.DOES_NOT_FIT.value, Status.DROPPED.value)
    return "" if is_overruled else found.correction.by


def _stored_probabilities(record: Record, index: int, exchange: Exchange, trace: Trace) -> list[float]:
    for stored in record["traces"][index : index + 1]:
        is_same = stored["path"] == spell(exchange.path) and len(stored["cut_probs"]) == len(trace.sentences)
        # A label may have decided a trace that the cutter finds open-ended, and the probabilities do not show that.
        if is_same and not stored["label"]:
            return stored["cut_probs"]
    return []


def _check_fitting(max_length: object, tokenizer: object, drop_too_long: bool, answer_first: str) -> None:
    if max_length is None:
        if drop_too_long:
            raise HCCError("--drop-too-long (drop_too_long=) needs --max-length (max_length=). Give that too.")
    elif not isinstance(max_length, int) or max_length < 1:
        raise HCCError(f"max_length is a positive number of tokens, not {max_length!r}.")
    elif tokenizer is None:
        raise HCCError("--max-length (max_length=) counts a student's tokens. Give its --tokenizer (tokenizer=) too.")
    elif answer_first == "excise":
        raise HCCError(
            "With --max-length, rows that fit stay as they are, so nothing can be excised from them. Clean with "
            "--answer-first excise first, and then clean that output with --max-length."
        )
