"""The values of the `hcc_status` and `afr_status` columns, and of the records of a cleaned corpus."""

from enum import Enum


class Status(Enum):
    """What happened to a row. Every value after the first four is a reason why the row was left as it was."""

    CUT = "cut"
    UNCHANGED = "unchanged"
    EXCISED = "excised"
    DROPPED = "dropped"
    MISSING = "missing"
    EMPTY = "empty"
    NOT_TEXT = "not_text"
    TOO_LONG = "too_long"
    UNCLOSED = "unclosed"
    REPEATED_TAGS = "repeated_tags"
    UNKNOWN_MARKUP = "unknown_markup"
    TOOL_CALL = "tool_call"
    NO_REASONING = "no_reasoning"
    NO_ANSWER = "no_answer"
    NO_PROMPT = "no_prompt"
    PROGRAMMING = "programming"
    OPEN_ENDED = "open_ended"
    RISK_UNMEASURED = "risk_unmeasured"
    NOT_SELECTED = "not_selected"
    ONLY_ANSWER = "only_answer"
    INCORRECT = "incorrect"
    NOT_GRADED = "not_graded"
    FITS = "fits"
    DOES_NOT_FIT = "does_not_fit"


# A row with one of these holds no trace as text, or no question for it.
UNREADABLE = frozenset(status.value for status in (Status.MISSING, Status.EMPTY, Status.NOT_TEXT, Status.NO_PROMPT))


# For cards and reports. Each completes "These rows ...".
MEANINGS = {
    "cut": "lost the reasoning that follows their conclusion",
    "unchanged": "have nothing after their conclusion that is safe to remove",
    "excised": "lost a sentence that stated the answer before it was derived",
    "dropped": "were moved to the config `dropped`, unchanged",
    "missing": "have no response",
    "empty": "have an empty response",
    "not_text": "have a response that is not text",
    "too_long": "are over the cutter's size limit",
    "unclosed": "have reasoning that never closes, as when generation hits its token limit",
    "repeated_tags": "have several closing tags, so the end of their reasoning is unclear",
    "unknown_markup": "hold tags, control tokens or JSON that a cut could damage",
    "tool_call": "end in a tool call",
    "no_reasoning": "hold a reply or a worked solution, and no chain of thought",
    "no_answer": "have no final answer that a cut could be sure to keep",
    "no_prompt": "have no question",
    "programming": "are programming tasks, which are cut only with `--programming`",
    "open_ended": "are open-ended, with no conclusion to cut after",
    "risk_unmeasured": "are of a kind for which the cutter has too few labelled traces to support this risk",
    "not_selected": "lack the values that `--only` selects",
    "only_answer": "state their answer early, in the only sentence that holds it",
    "incorrect": "end on an answer that differs from the known correct one",
    "not_graded": "could not be compared with a known correct answer",
    "fits": "fit the student's context as they are",
    "does_not_fit": "are too long for the student's context even after the deepest safe cut",
}
