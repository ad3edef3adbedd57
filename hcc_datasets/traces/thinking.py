"""Tell a chain of thought from a reply or an ordinary worked solution, for text that has no reasoning tags.

A worked solution presents a derivation, and cutting it would lose steps. A chain of thought talks to itself.
"""

import re
from itertools import islice

# A second thought, which a finished solution does not show: "Wait,", "Hmm", "let me think", "等等，"
_SECOND_THOUGHT = re.compile(
    r"(?:^|(?<=[.!?\n] )|(?<=\n)|\b(?:but|oh|no|so|okay|and),? )"
    r"(?:wait\b(?! (?:for|until|times?)\b)|hold on\b|hang on\b)"
    r"|\bhmm+\b|\blet me (?:just )?(?:think|see|recall|re-?read|double[- ]?check|re-?check|reconsider)\b"
    r"|等等[，,]|等一下|嗯[，,。]|让我(?:再|想)|再想想|待って|うーん|えーと",
    re.I,
)
# Weaker signs, each of which a reply may show too: "let me", "I think", "I need", "Okay," at the start, "maybe",
# "alternatively", "the user", "make sure", "Yes,"
_SELF_TALK = tuple(
    re.compile(pattern, re.I)
    for pattern in (
        r"\blet me\b|让我|我再|我先",
        r"\bI(?: think| guess| believe| remember| recall| wonder|['’]m| am)\b|我觉得|我记得|应该",
        r"\bI(?: need| should| have to| must| can|['’]ll| will)\b|我(?:需要|得|要)",
        r"\A\W{0,3}(?:okay|ok|alright|hmm+)\b|\A(?:好的?|嗯)，",
        r"\b(?:maybe|perhaps)\b|也许|或许|可能|かもしれ",
        r"\balternatively\b|\banother way\b|或者|另一种",
        r"\bthe user\b|\bthe (?:problem|question) (?:says|asks)\b|用户|题目说|ユーザー",
        r"\bdouble[- ]?check|\bto be (?:sure|safe)\b|\bmake sure\b|再(?:检查|验证|确认)",
        r"\b(?:yep|yeah|yes)[,.]|\bseems (?:right|correct)\b|没错",
    )
)
# How many kinds of self-talk are needed beside no, one, and two or more second thoughts.
_SELF_TALK_NEEDED = (4, 1, 0)


def is_chain_of_thought(text: str) -> bool:
    needed = _SELF_TALK_NEEDED[len(list(islice(_SECOND_THOUGHT.finditer(text), 2)))]
    return len(list(islice((pattern for pattern in _SELF_TALK if pattern.search(text)), needed))) == needed
