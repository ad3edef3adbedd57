"""The first check after a conclusion, for students that should still verify."""

import re

from hcc_datasets.traces.statements import Target
from hcc_datasets.traces.trace import Trace

_STARTS = re.compile(
    r"\b(?:verif|(?:re)?check(?!s out)|confirm\b|make sure|to be (?:sure|safe)"
    r"|alternativ|another (?:way|method|approach))",
    re.I,
)
_AGREES = re.compile(r"\b(?:same|matches|consistent|checks out|correct|agrees|confirms|works|holds|yep|yes)\b", re.I)


def end_of_first_check(trace: Trace, concluded: int) -> int:
    """The sentence at which that check agrees, or reaches the answer again. One that never does is kept whole."""
    texts = [sentence.of(trace.response) for sentence in trace.sentences]
    start = next((index for index in range(concluded + 1, len(texts)) if _STARTS.search(texts[index])), None)
    if start is None:
        return concluded
    target = Target(trace.answer, trace.question)
    for index, text in enumerate(texts[start + 1 :], start + 1):
        is_result = not _STARTS.search(text) and not text.endswith("?")
        if is_result and (_AGREES.search(text) or ("=" in text and target.is_held(text.rpartition("=")[2]))):
            return index
    return len(texts) - 1
