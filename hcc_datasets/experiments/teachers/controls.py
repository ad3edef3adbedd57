"""Build the control corpora of Lee et al., which test which traces harm the student.

Traces written with the answer shown ("rationalize") are split into early and late by where the answer first appears.
Each is paired with a blind trace for the same problem, written without the answer shown. One more corpus shortens the
blind traces to the length of their pairs.
"""

from collections.abc import Mapping

from hcc_datasets.columns.answer_first import AnswerFirst
from hcc_datasets.labelling.journal import Entry
from hcc_datasets.traces.deletion import delete_spans, sentences_after, spans_of
from hcc_datasets.traces.trace import Trace, parse_trace

_PUBLISHED = AnswerFirst(rule="first_line")


def controls(twins: Mapping[str, Entry]) -> dict[str, Entry]:
    """Return one problem's row for each control corpus, from its traces keyed by prompt variant.

    A trace that never mentions the answer counts as late.
    """
    if not {"blind", "rationalize"} <= twins.keys():
        return {}
    blind, leaked = twins["blind"], twins["rationalize"]
    [measured] = _PUBLISHED.measure([leaked])
    half = "early" if measured["afr_echo" if "reference_solution" in leaked else "afr_first"] else "late"
    rows = {f"rationalize-{half}": leaked, f"blind-{half}": blind}
    if half == "early" and "gold" in leaked:
        rows["rationalize-early-excised"] = {**leaked, "response": measured["afr_response"]}
    ours, theirs = (parse_trace(row["question"], row["response"]) for row in (blind, leaked))
    shortened = _shortened(ours, theirs.length) if isinstance(ours, Trace) and isinstance(theirs, Trace) else None
    return rows | {"blind-length-matched": {**blind, "response": shortened or blind["response"]}}


def _shortened(trace: Trace, length: int) -> str:
    """Return the response cut at the sentence end nearest to `length` characters of reasoning, keeping the answer."""
    end = trace.sentences[0].start + length
    last = min(range(len(trace.sentences)), key=lambda index: abs(trace.sentences[index].end - end))
    return delete_spans(trace.response, spans_of(trace, sentences_after(trace, last)))
