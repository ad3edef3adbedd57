"""The first check after a conclusion, for students that should still verify."""

import re

from hcc_datasets.traces.statements import Target
from hcc_datasets.traces.trace import Trace

_STARTS = re.compile(
    r"\b(?:verif|(?:re)?check(?!s out)|confirm\b|make sure|to be (?:sure|safe)"
    r"|alternativ|another (?:way|method|approach))",
    re.I,
)
_AGREES = re.compile(
    r"(?<!not )(?<!n't )(?<!not the )\b(?:same|matches|consistent|checks out|correct|agrees|confirms|yep|yes"
    r"|(?:works|holds)(?! \w))\b",
    re.I,
)


def end_of_first_check(trace: Trace, concluded: int) -> int:
    """The sentence at which that check agrees, or reaches the answer again. One that never does is kept whole."""
    texts = [sentence.of(trace.response) for sentence in trace.sentences]
    start = next((index for index in range(concluded + 1, len(texts)) if _STARTS.search(texts[index])), None)
    if start is None:
        return concluded
    target = Target(trace.answer, trace.question)
    for index, text in enumerate(texts[start:], start):
        agrees, computes = bool(_AGREES.search(text)), "=" in text
        if _STARTS.search(text):
            is_end = agrees and computes
        else:
            is_end = agrees or (computes and target.is_held(text.rpartition("=")[2]))
        if is_end and not text.endswith("?"):
            return index
    return len(texts) - 1
