"""Choose what to delete from a trace that has a given answer, which is an answer stated without derivation."""

from typing import NamedTuple

from hcc_datasets.answer_first.given import find_given
from hcc_datasets.answer_first.given_model import with_lead_in
from hcc_datasets.answer_first.statistic import Position
from hcc_datasets.errors import HCCError
from hcc_datasets.traces.answers.statements import Target
from hcc_datasets.traces.deletion import delete_spans, holds_markup, with_gap
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.status import Status
from hcc_datasets.traces.trace import Trace

RULES = ("given", "first_line")


class Excision(NamedTuple):
    given: Span | None = None
    """The sentence with the given answer. It is reported under either rule."""
    is_flagged: bool = False
    deleted: Span | None = None
    """None, even if flagged, where deleting would take markup, the row's only answer or all of its reasoning."""
    is_markup: bool = False

    @property
    def status(self) -> Status:
        if self.deleted or not self.is_flagged:
            return Status.EXCISED if self.deleted else Status.UNCHANGED
        return Status.UNKNOWN_MARKUP if self.is_markup else Status.ONLY_ANSWER


def check_rule(rule: str) -> str:
    if rule not in RULES:
        raise HCCError(f"The answer-first rule must be {' or '.join(map(repr, RULES))}, not {rule!r}.")
    return rule


def excise(trace: Trace, position: Position, gold: str, rule: str) -> Excision:
    """Return what `rule` deletes from the trace.

    "given" deletes the sentence with the given answer. "first_line" is the rule of Lee et al.: it deletes the line
    where the answer first occurs, if that is in the first fifth of the reasoning.
    """
    index = find_given(trace, gold)
    given = None if index is None else trace.sentences[index]
    if rule == "given":
        flagged = None if index is None else with_lead_in(trace, index)
    else:
        flagged = _line(trace, position.match) if position.is_first else None
    deleted = with_gap(trace, flagged) if flagged else None
    is_markup = bool(deleted and holds_markup(trace.response, deleted))
    is_safe = flagged and not is_markup and _answer_survives(trace, flagged, gold)
    return Excision(given, bool(flagged), deleted if is_safe else None, is_markup)


def _line(trace: Trace, match: Span | None) -> Span | None:
    if not match:
        return None
    text, start, end = trace.response, trace.sentences[0].start, trace.sentences[-1].end
    after = text.find("\n", match.end, end)
    return Span(max(start, text.rfind("\n", start, match.start) + 1), end if after < 0 else after).stripped(text)


def _answer_survives(trace: Trace, span: Span, gold: str) -> bool:
    """Return whether the row still has its answer and some reasoning once `span` is deleted."""
    if span == (trace.sentences[0].start, trace.sentences[-1].end):
        return False
    if block := trace.answer_block:
        return span.end <= trace.sentences[block[0]].start or span.start >= trace.sentences[block[-1]].end
    target = Target(gold, trace.question)
    if target.is_stated(trace.reply):
        return True
    # A reply such as "The answer is above" does not contain the value, so `span` must not be its only mention.
    rest = delete_spans(trace.response, [span])
    return bool(trace.answer) and (target.is_held(rest) or not target.is_held(span.of(trace.response)))
