"""`continuation_penalty`: a reward function for trl's `GRPOTrainer` that is highest for stopping at the conclusion.

A policy finds any gap in a reward, so each way around this one is closed:

- Everything after the conclusion counts, also the reply. Moving checks past the closing tag gains nothing.
- The excess of an overlong concluding sentence counts. Joining the checks to it gains nothing.
- Tokens are counted, and not their share. Padding the derivation gains nothing.
- A completion that cannot be read, or whose reasoning does not derive its answer, gets the lowest reward.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hcc_datasets.answer_first.given import given_sentence
from hcc_datasets.answer_first.given_model import shows_arithmetic
from hcc_datasets.columns.cuts import Prediction
from hcc_datasets.columns.cutter import HCCCutter, hcc_cut
from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.chats import is_chat
from hcc_datasets.layouts.detection import Columns
from hcc_datasets.layouts.exchanges import Exchange, read_value
from hcc_datasets.torchless import decisions
from hcc_datasets.traces.answers.search import find_matches
from hcc_datasets.traces.delimiters import DELIMITERS
from hcc_datasets.traces.endings import Endings
from hcc_datasets.traces.trace import Trace
from hcc_datasets.traces.words import Kind, Words, codes_of

LOWEST = -1.0
# Reasoning with no arithmetic needs this many words up to its conclusion to count as a derivation.
_FEWEST_WORDS = 25
# These say nothing about which question some work belongs to.
_LARGEST_COMMON_NUMBER = 2
_COMMON_WORDS = codes_of(
    "a A I the an of to in on at by for with from as and or but if so than then that this these it its is are was were "
    "be been has have had do does not no one all each some many how what which when who we you my me can will there + -"
)
_SHARED_WORDS = 4
# In characters. Only the start of the reasoning is searched for arithmetic, and a short one must have some.
_MOST_READ, _SHORT = 4000, 1000
_SENTENCE_TOKENS = 50


class ContinuationPenalty:
    """Gives each completion `-after / (after + scale)`, from -1 to 0, for `after` tokens past the conclusion.

    Args:
        cutter: The `HCCCutter` that finds the conclusion. By default the shipped one.
        scale: The number of tokens after the conclusion that gives -0.5.
        needs_tags: Give a completion without reasoning tags the lowest reward. When a prompt ends with `<think>`,
            that is a completion which never closed its reasoning. Turn it off for a model that uses no tags.
    """

    __name__ = "continuation_penalty"

    def __init__(self, cutter: HCCCutter | None = None, *, scale: float = 1000, needs_tags: bool = True) -> None:
        if not scale > 0:
            raise HCCError(f"scale is a number of tokens above 0, not {scale!r}.")
        self.cutter, self.scale, self.needs_tags = cutter or hcc_cut, scale, needs_tags

    def __call__(self, prompts: Sequence[Any], completions: Sequence[Any], **_: Any) -> list[float]:
        rows = [{"prompt": prompt, "completion": said} for prompt, said in zip(prompts, completions, strict=True)]
        traces = list(map(self._read, Columns().read(rows)))
        predicted = self.cutter.predict(filter(None, traces))
        return [
            self._reward(trace, next(predicted), self._elsewhere(said, trace)) if trace else LOWEST
            for said, trace in zip(completions, traces, strict=True)
        ]

    def _elsewhere(self, completion: Any, trace: Trace) -> int:
        """Count the tokens of a chat that `trace` leaves out: other turns, or a second field of reasoning.

        Turns that call a tool are work towards the answer, and cost nothing.
        """
        if not is_chat(completion):
            return 0
        found = (each for each in read_value(completion, (), "") if not each.calls_tool)
        others = {each.text for each in found if trace.reasoning not in each.text}
        return sum(self.cutter.count_tokens(text.replace(trace.reply, "", 1)) for text in others)

    def _read(self, exchange: Exchange) -> Trace | None:
        if not isinstance(trace := exchange.read(), Trace):
            return None
        is_complete = bool(trace.reply) if trace.parts.tagged else not self.needs_tags
        has_stray_opener = any(each.opener in trace.reasoning for each in DELIMITERS)
        return trace if is_complete and not has_stray_opener else None

    def _reward(self, trace: Trace, prediction: Prediction, elsewhere: int) -> float:
        probabilities = Endings(trace, prediction.probabilities).probabilities
        if not _is_derived(trace, int(np.searchsorted(decisions.concluded_by(probabilities), 0.5))):
            return LOWEST
        # Average over every possible conclusion by its probability. Unlike a cut, that ignores the risk setting.
        counts = prediction.token_counts
        after = float(probabilities @ (counts.sum() - counts.cumsum() + (counts - _SENTENCE_TOKENS).clip(0)))
        after += self.cutter.count_tokens(trace.reply) + elsewhere
        return -after / (after + self.scale)


def _is_derived(trace: Trace, conclusion: int) -> bool:
    """Whether the reasoning reaches the answer, and has done some work on this question by its conclusion."""
    matches = find_matches(trace)
    is_value = any((part.kinds == Kind.NUMBER).any() for part in matches.parts)
    if not matches.parts or (is_value and not matches.reached.any()):
        return False
    given = given_sentence(trace)
    work = " ".join(trace.texts[: conclusion + 1] if given is None else trace.texts[given + 1 :])
    words = Words.of([work]).content
    if not _uses_the_question(words, Words.of([trace.question]).content):
        return False
    if shows_arithmetic(work[:_MOST_READ]):
        return True
    return len(work) >= _SHORT if is_value and not matches.answer.letter else len(words.codes) >= _FEWEST_WORDS


def _uses_the_question(work: Words, question: Words) -> bool:
    """Whether the work takes up the question's numbers or, failing that, a fair part of its words."""
    telling = np.unique(question.codes[question.values > _LARGEST_COMMON_NUMBER])
    if len(telling) and np.isin(telling, work.codes).sum() >= min(2, len(telling)):
        return True
    words = np.setdiff1d(question.codes[question.kinds != Kind.NUMBER], _COMMON_WORDS)
    needed = min(_SHARED_WORDS, len(words) / 2) if len(words) else len(telling)
    return bool(np.isin(words, work.codes).sum() >= needed)


continuation_penalty = ContinuationPenalty()
