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


# A row with one of these holds no trace as text, or no question for it.
UNREADABLE = frozenset(status.value for status in (Status.MISSING, Status.EMPTY, Status.NOT_TEXT, Status.NO_PROMPT))
