"""The corpora that show which chains carry the harm: Early and Late with their blind twins, and matched lengths."""

from collections.abc import Mapping

from hcc_datasets.columns.answer_first import AnswerFirst
from hcc_datasets.labelling.journal import Entry
from hcc_datasets.traces.deletion import delete_spans, sentences_after, spans_of
from hcc_datasets.traces.trace import Trace, parse_trace

_PUBLISHED = AnswerFirst(rule="first_line")


def controls(twins: Mapping[str, Entry]) -> dict[str, Entry]:
    """From one problem's chains, by arm. A chain in which the answer's string never occurs is Late."""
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
    """Cut at the sentence end nearest to `length` characters of reasoning. The answer stays."""
    end = trace.sentences[0].start + length
    last = min(range(len(trace.sentences)), key=lambda index: abs(trace.sentences[index].end - end))
    return delete_spans(trace.response, spans_of(trace, sentences_after(trace, last)))
