"""Find repetition loops, in which a model writes the same few sentences over and over."""

from dataclasses import replace
from itertools import count, groupby

import numpy as np

from hcc_datasets.traces.trace import Trace, once_per_trace
from hcc_datasets.traces.words import Kind, Words, codes_of

_FEWEST_REPEATED_SENTENCES = 4
_FEWEST_REPEATED_CHARACTERS = 120
# Text after a loop counts as part of it if it is this short and its only new words are those below. The model is then
# only closing its reasoning.
_LONGEST_CLOSING = 200
_CLOSING_WORDS = codes_of("so thus therefore I think the final answer is 所以最终答案是")


@once_per_trace
def outside_loops(trace: Trace) -> np.ndarray:
    """Return the indices of the sentences that are in no loop. The first sentence is always among them.

    The first pass through the repeated sentences counts as outside if it has a new number, as it may be the conclusion.
    """
    firsts: dict[str, int] = {}
    first_of = list(map(firsts.setdefault, trace.texts, count()))
    is_looped = np.zeros(len(first_of), dtype=bool)
    for is_repeat, indices in groupby(range(len(first_of)), lambda index: first_of[index] < index):
        run = list(indices)
        if not is_repeat or len(run) < _FEWEST_REPEATED_SENTENCES:
            continue
        start, end = run[0], run[-1] + 1
        period = len(set(first_of[start:end]))
        characters = trace.sentences[end - 1].end - trace.sentences[start].start
        if len(run) < 2 * period or characters < _FEWEST_REPEATED_CHARACTERS:
            continue
        is_round = start > period and set(first_of[start - period : start]) == set(first_of[start:end])
        if is_round and Kind.NUMBER not in _new_words(trace, start - period, start).kinds:
            start -= period
        is_closing = trace.sentences[-1].end - trace.sentences[end - 1].end <= _LONGEST_CLOSING
        if is_closing and np.isin(_new_words(trace, end, len(first_of)).codes, _CLOSING_WORDS).all():
            end = len(first_of)
        is_looped[start:end] = True
    return np.flatnonzero(~is_looped)


def with_sentences(trace: Trace, indices: np.ndarray) -> Trace:
    """Return the trace with only the sentences at `indices`, for a cutter to read."""
    if len(indices) == len(trace.sentences):
        return trace
    return replace(trace, sentences=[trace.sentences[index] for index in indices], answer_block=range(0))


def _new_words(trace: Trace, start: int, end: int) -> Words:
    """Return the words that occur for the first time in the sentences from `start` up to `end`."""
    words = slice(trace.words.edges[start], trace.words.edges[end])
    return trace.words.where(words).where(~trace.words.is_repeat[words]).content
