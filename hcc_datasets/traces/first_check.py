"""Find the end of the first check after a conclusion, so that a student can still learn to verify its answer.

A "correct" or a "yes" does not show that a check is over, because those words also follow its single steps. A check
ends where it has a result and the text then turns to something else. When in doubt we keep more, because half a check
teaches a student to stop before it knows the result.
"""

import re
from dataclasses import dataclass

from hcc_datasets.traces.answers.statements import Target
from hcc_datasets.traces.trace import Trace

# The start of a check: "Let me double-check." Reports of a finished check, such as "the check holds", do not match.
_CHECK = re.compile(
    r"(?<!the )(?<!this )\b(?:verify|verification|(?:re)?check(?:ing)?\b(?! out)|(?<!\ws )confirm\b|make sure"
    r"|to be (?:sure|safe|thorough)|(?:think|go through|go over) (?:\w+ ){0,3}(?:again|once more)"
    r"|let(?: me|'s) (?:just )?(?:test|re-?(?:calc|comp))"
    r"|alternatively|(?:another|alternative|a different) (?:way|method|approach)|another angle)"
    r"|(?:检查|检验|验证|验算|核对|核实|确认)(?!了|无误|通过)|确保|保险起见|再想|再算"
    r"|(?<![和与])(?:另一种|换[一个种]{1,2})(?:方法|算法|解法|角度|思路)",
    re.I,
)
# A new doubt: "But what if the order matters?"
_DOUBT = re.compile(
    r"(?:(?:hmm|now|okay|wait), )?(?:but|however|hold on|is there|what if|another|i wonder)\b"
    r"|(?:嗯，)?(?:不过|但是|可是|又?或者|有没有|会不会|等一下)",
    re.I,
)
# A hesitation, which is weaker than a doubt: "Wait, 15 + 80 is 95."
_HESITATES = re.compile(r"(?:wait|hmm|maybe|perhaps)\b|等等|也许", re.I)
# The next step of the same check: "Next, check the second equation."
_NEXT_STEP = re.compile(
    r"(?:now|next|then|and|also|similarly|first|second|third|finally|for|check)\b(?!, (?:is there|just|to be))"
    r"|[-\d(]|接着|接下来|然后|其次|最后|同样|首?先|再看",
    re.I,
)
# A check that succeeded: "That matches."
_AGREES = re.compile(
    r"\b(?:same (?:answer|result|value|thing|as)|match(?:es)?|consistent|checks? out|correct|agrees|confirm(?:s|ed)"
    r"|verified|yes|yep|yeah|indeed|perfect|good|satisfie[sd]|makes sense|as (?:before|expected)"
    r"|(?:seems|looks|is|that's) (?:right|solid|fine|straightforward)|(?:works|holds|fits?)(?! (?!out)\w))\b"
    r"|没错|正确|一致|符合|吻合|成立|一样|相同|对得上|说得通|没问题|是对的|满足|完美|很直接|挺简单|^对[，。]",
    re.I,
)
# A check that failed: "That is not correct."
_DISAGREES = re.compile(
    r"(?:\bnot|n't) (?:\w+ )?(?:same|match|consistent|correct|right|good|fit)|\bwait, no\b"
    r"|不(?:正确|一致|符合|吻合|成立|一样|相同|满足|对)|对不上",
    re.I,
)
# A guess and not a result: "Maybe the answer is 7."
_SUPPOSES = re.compile(r"\b(?:maybe|perhaps|whether|(?:see|check) if)\b|也许|是否|是不是", re.I)
# A conclusion: "Therefore, she has 7 left."
_CONCLUDES = re.compile(r"(?:so|therefore|thus|hence)\b|所以|因此|综上|于是", re.I)
# A statement of the answer: "So the answer is 7."
_NAMES_ANSWER = re.compile(r"\banswers?(?: \w+)? (?:is|are|be)\b|答案", re.I)
# An announcement of more work: "Let me add them up."
_ANNOUNCES = re.compile(
    r"\blet(?: me|'s| us)\b|\b(?:I|we)(?: should| need to| must|'ll| will) |我(?:再|来|试试|看看|得)", re.I
)
# An ending that needs more text after it: "Adding them:"
_OPEN_ENDED = re.compile(r"""[?？:：,，][*"”)）]*$""")
# A sentence with no content: "Done."
_FILLER = re.compile(r"(?:done|okay|hmm|嗯)[.!。]", re.I)
# A heading: "**Step 2**"
_HEADING = re.compile(r"#+ .*|\*\*[^*]+\*\*")
# The start of the final answer: "**Final Answer**"
_FINAL_ANSWER = re.compile(r"[#* ]*(?:final answer|(?:最终)?答案[*:：]|综上所述)", re.I)
# What separates the working from its outcome: the comma of "6 * 7 is 42, which matches."
_BEFORE_OUTCOME = re.compile(r"=|, |，")
# A number with its separators: "1,200.5"
_NUMBER = re.compile(r"\d+(?:[.,/]\d+)*")

# A check ends when two scores add up to this: how clear its result is, and how clearly the next sentence changes
# subject. So a clear result needs only a slight change of subject, and a bare "correct" needs a clear one.
_ENOUGH_POINTS = 4


@dataclass(frozen=True)
class _Result:
    """What the latest sentences of a check have found."""

    agrees: bool = False
    has_answer: bool = False
    concludes: bool = False

    @property
    def points(self) -> int:
        return 2 * self.has_answer + self.agrees + self.concludes

    def after(self, text: str, target: Target) -> "_Result":
        """Return the result updated with `text`. Remarks add to it, and a doubt or more arithmetic resets it."""
        if _DISAGREES.search(text) or _SUPPOSES.search(text):
            return _Result()
        new = _Result(
            agrees=bool(_AGREES.search(text)),
            has_answer=bool(_NAMES_ANSWER.search(text)) or target.is_stated(text),
            concludes=bool(_CONCLUDES.match(text)),
        )
        if not new.points and _NUMBER.search(text):
            return new
        return _Result(self.agrees or new.agrees, self.has_answer or new.has_answer, new.concludes)


def end_of_first_check(trace: Trace, concluded: int) -> int:
    """Return the index of the last sentence of the first check after sentence `concluded`.

    Return `concluded` if no check follows. A check that reaches no result runs up to the final answer, or to the end.
    """
    texts = [sentence.of(trace.response) for sentence in trace.sentences]
    start = next((index for index in range(concluded + 1, len(texts)) if _CHECK.search(texts[index])), len(texts))
    # Where the trace marks no answer, the last number of its conclusion is the best guess.
    target = Target(trace.answer or "".join(_NUMBER.findall(texts[concluded])[-1:]), trace.question)
    last, result = concluded, _Result()
    for index, text in enumerate(texts[start:], start):
        if _FINAL_ANSWER.match(text):
            break
        if not _can_be_last(text):
            result = _Result()
            continue
        result = result.after(text, target)
        # The first sentence often names the answer only to say why a check is needed, which is not yet a result.
        has_begun = last > concluded or (result.agrees and not _HESITATES.match(text))
        if not _FILLER.fullmatch(text):
            last = index
        turn = _turn_points(trace, index + 1) if has_begun and result.points else 0
        if turn and result.points + turn >= _ENOUGH_POINTS:
            break
    return last


def _can_be_last(text: str) -> bool:
    """Return whether a check can end with `text`. Questions, headings and mere announcements cannot end one."""
    if _OPEN_ENDED.search(text) or _HEADING.fullmatch(text):
        return False
    if _ANNOUNCES.search(text) or _CHECK.search(text):
        # "Check: 14 * 3 = 42, which matches." announces a check and also completes it.
        *work, outcome = _BEFORE_OUTCOME.split(text)
        has_outcome = bool(_NUMBER.search(" ".join(work)) and _AGREES.search(outcome))
        return has_outcome and not _ANNOUNCES.search(outcome) and not _CHECK.search(outcome)
    return True


def _turn_points(trace: Trace, index: int) -> int:
    """Rate how clearly sentence `index` leaves the current check, from 0 (it continues the check) to 4."""
    if index == len(trace.sentences):
        return 0
    text = trace.sentences[index].of(trace.response)
    if _NEXT_STEP.match(text):
        return 0
    doubt = 2 if _DOUBT.match(text) else bool(_HESITATES.match(text))
    points = min(3, 2 * bool(_CHECK.search(text)) + doubt)
    starts_paragraph = trace.response.count("\n", trace.sentences[index - 1].end, trace.sentences[index].start) > 1
    return points + starts_paragraph if points else 0
