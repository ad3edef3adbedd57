"""Move a cut to a place where the kept reasoning reads as finished. These rules apply to every cutter."""

import re
from collections.abc import Callable
from functools import cached_property

import numpy as np

from hcc_datasets.traces.answers.search import Matches, find_matches
from hcc_datasets.traces.deletion import sentences_after, spans_of
from hcc_datasets.traces.loops import outside_loops
from hcc_datasets.traces.sentences import is_finished
from hcc_datasets.traces.trace import Trace
from hcc_datasets.traces.words import Kind

# A cut that would remove fewer characters than this is not made.
SMALLEST_CUT = 40

# An announcement of more work: "Now I need to find y." or "再检查一遍。"
_ANNOUNCES = re.compile(
    r"\b(?:let me|let['’]s|let us|i['’]ll|i will|(?:i|we) (?:should|need to|have to|must)|just to be (?:sure|safe))\b"
    r"(?! (?:go|stick|stay) with)|让我|(?:检查|验证|确认|核对|验算|想|看|算|试)(?:一下|一遍|一次|想|看|试)",
    re.I,
)
# An announcement of a check: "Let me verify that 42 is right."
_ANNOUNCES_A_CHECK = re.compile(r"\b(?:let me|let['’]s) (?:\w+[ -])?(?:check|verify|confirm|make sure)\b", re.I)
# A question mark at the end: "Is that all?"
_QUESTION = re.compile(r"[?？]\W*$")
# A doubt at the start of a sentence: "But hold on!" or "不过，等一下。"
_DOUBTS = re.compile(
    r"\W{0,3}(?:(?:(?:oh|okay|so|and|now),? )?(?:but|however|wait|hold on|hang on|hmm+|alternatively|unless"
    r"|another (?:way|approach|method))\b|不过|但是|可是|等等|等一下|或者|另一种|嗯\W*$)",
    re.I,
)
# An ending that needs more text after it: "The sum is:" or "x = 3 +"
_LEADS_ON = re.compile(
    r"(?:[:：,，;；=+×(\[{]"
    r"|\b(?:is|are|be|get|have|gives|equals|as|that|to|of|and|or|so|then|thus|where)|[是为得])[*_ ]*$",
    re.I,
)
# A heading or a horizontal rule: "**Final Answer**" or "---"
_HEADING = re.compile(
    r"#{1,6} .*|(?:\d{1,2}\. +)?\*\*[^*]+\*\*[.:]?|\W*(?:(?:final )?answers?|(?:最终)?答案)\W*|[-*_=]{3,}", re.I
)
# The start of a list item, or a table row: "2. two" or "| a | b |"
_LIST_ITEM = re.compile(r"[ \t]*(?:[-*•] |(?P<number>\d{1,2})(?:[.)] |、)|\(?[a-h]\) |\|.*\|\s*$)")
# A line that continues the formula above it: "= 42"
_CONTINUES_A_FORMULA = re.compile(r"[=≈+×]|(?:\\[\[(]|\$\$?)\s*(?:=|\\approx)")
# The start of a displayed formula or a code block: "$$x = 3$$"
_DISPLAYED_FORMULA = re.compile(r"\\\[|\$\$|\\begin|\\boxed|```")
# A line that ends in a word, with no punctuation: "This yields"
_ENDS_IN_A_WORD = re.compile(r"[A-Za-z]{2}$")
_LONGEST_LINE = 2000
_EVEN_ODDS = 0.5


class Endings:
    """The places where one trace may be cut, given each sentence's probability of being the last to keep."""

    def __init__(self, trace: Trace, probabilities: np.ndarray) -> None:
        self.trace = trace
        self.candidates = outside_loops(trace)
        self.probabilities = np.zeros_like(probabilities)
        """The probabilities, with those of each repetition loop added to the sentence before the loop."""
        self.probabilities[self.candidates] = np.add.reduceat(probabilities, self.candidates)
        self._settled: dict[int, int] = {}

    def choose(self, rule: Callable[[np.ndarray], int]) -> int:
        """Return the last sentence to keep: the one that `rule` picks, adjusted by `settle`."""
        return self.settle(int(self.candidates[rule(self.probabilities[self.candidates])]))

    def settle(self, sentence: int) -> int:
        """Move a cut out of any loop, past every part of the answer, and to a sentence that reads as an ending."""
        if sentence not in self._settled:
            outside = int(self.candidates[np.searchsorted(self.candidates, sentence, side="right") - 1])
            self._settled[sentence] = self._at_or_after(
                max(self._before_openers(outside), self._answer_reached, self.trace.earliest_cut)
            )
        return self._settled[sentence]

    def _at_or_after(self, sentence: int) -> int:
        """Return the first valid ending from `sentence` on, or the last sentence if too little would be removed."""
        last, block = len(self.trace.sentences) - 1, self.trace.answer_block
        # The answer block is always kept, so a cut just before it or inside it moves to its end.
        while sentence < last and (sentence + 1 in block or not self.is_whole(sentence)):
            sentence += 1
        removed = spans_of(self.trace, sentences_after(self.trace, sentence))
        return sentence if sum(len(span.of(self.trace.response).strip()) for span in removed) >= SMALLEST_CUT else last

    def is_whole(self, sentence: int) -> bool:
        """Return whether the reasoning reads as finished if it ends here. `sentence` must not be the last one."""
        text, following = self._text(sentence), self._text(sentence + 1)
        if self._opens_something(sentence) or _LEADS_ON.search(text[-20:]):
            return False
        # A question or a heading is an ending only if it mentions the answer, as "So is it 42?" and "**42**" do.
        if (_QUESTION.search(text[-5:]) or _HEADING.fullmatch(text)) and not self._mentions_answer[sentence]:
            return False
        is_introduction = _ENDS_IN_A_WORD.search(text[-2:]) and _DISPLAYED_FORMULA.match(following)
        is_interrupted = not is_finished(text) and (is_introduction or _CONTINUES_A_FORMULA.match(following))
        return not is_interrupted and not self._is_inside_a_list(sentence)

    def _before_openers(self, chosen: int) -> int:
        """Move the cut back before sentences such as "Let me check.", if the conclusion probably precedes them."""
        sentence = chosen
        while 0 < sentence < len(self.trace.sentences) - 1 and self._opens_something(sentence):
            sentence -= 1
        is_concluded = self.probabilities[: sentence + 1].sum() >= _EVEN_ODDS
        return sentence if sentence < chosen and is_concluded and self.is_whole(sentence) else chosen

    def _opens_something(self, sentence: int) -> bool:
        """Return whether the sentence raises a doubt or announces more work."""
        text = self._text(sentence)
        if self._mentions_answer[sentence]:
            return "=" not in text and bool(_ANNOUNCES_A_CHECK.search(text.rpartition(":")[2]))
        return bool(_DOUBTS.match(text) or _ANNOUNCES.search(text))

    def _is_inside_a_list(self, sentence: int) -> bool:
        """Return whether a cut after this sentence would split a list, a list item or a table."""
        response, end, start = (
            self.trace.response,
            self.trace.sentences[sentence].end,
            self.trace.sentences[sentence + 1].start,
        )
        is_item = bool(_LIST_ITEM.match(self._line(sentence)))
        if "\n" not in response[end:start]:
            return is_item
        item = _LIST_ITEM.match(self._line(sentence + 1))
        if not item:
            return is_item and response[end:start].endswith(("  ", "\t"))
        if not item["number"]:
            return is_item
        # A numbered heading is not a list item. Some models number all their sections: "3. **Verify the result:**".
        return int(item["number"]) > 1 and not _HEADING.fullmatch(self._text(sentence + 1))

    def _line(self, sentence: int) -> str:
        """Return the line that a sentence starts on, up to the sentence's end."""
        start, end = self.trace.sentences[sentence]
        earliest = max(self.trace.sentences[0].start, start - _LONGEST_LINE)
        return self.trace.response[max(earliest, self.trace.response.rfind("\n", earliest, start) + 1) : end]

    def _text(self, sentence: int) -> str:
        return self.trace.sentences[sentence].of(self.trace.response)

    @cached_property
    def matches(self) -> Matches:
        return find_matches(self.trace)

    @cached_property
    def _mentions_answer(self) -> np.ndarray:
        return self.matches.reached.sum(1) > 0

    @cached_property
    def _answer_reached(self) -> int:
        """Return the first sentence by which every part of the answer that the reasoning mentions has appeared.

        Parts that are mostly words are ignored, because the reasoning may have said the same thing in other words.
        """
        is_value = [(part.kinds == Kind.WORD).sum() * 2 <= max(2, len(part.kinds)) for part in self.matches.parts]
        return int(self.matches.reached[:, is_value].argmax(0).max(initial=0))
