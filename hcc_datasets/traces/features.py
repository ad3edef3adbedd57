"""All that a cutter reads from the text of one trace. Cutting, training and calibration share it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hcc_datasets.traces.answer_search import stated_answer
from hcc_datasets.traces.cues import all_cues, compute_cues, cue_names
from hcc_datasets.traces.given import find_given
from hcc_datasets.traces.loops import outside_loops, with_sentences
from hcc_datasets.traces.mentions import normalise, numbers
from hcc_datasets.traces.trace import Trace


class TextFeatures(NamedTuple):
    shown: np.ndarray
    """The indices of the sentences that the cutter reads."""
    cues: np.ndarray
    """A row for each of those."""
    sentences: int
    given: int | None
    """The sentence that states the answer before anything derives it."""

    def for_every_sentence(self, probabilities: np.ndarray) -> np.ndarray:
        """Spread the cutter's probabilities over all sentences, with 0 for those that it did not read."""
        spread = np.zeros(self.sentences, dtype=np.float32)
        spread[self.shown] = probabilities
        return spread


def features_of(trace: Trace, cues: Sequence[str]) -> TextFeatures:
    # Cutters that read only the first feature set keep the probabilities that they always gave, so they see the loops.
    sees_loops = set(cues) <= set(cue_names(all_cues))
    shown = np.arange(len(trace.sentences)) if sees_loops else outside_loops(trace)
    table = compute_cues(with_sentences(trace, shown), cues)
    return TextFeatures(shown, table, len(trace.sentences), given_sentence(trace))


def given_sentence(trace: Trace) -> int | None:
    """Find the sentence that gives the trace's own answer away. An unmarked answer is taken from the reply."""
    if trace.answer:
        return find_given(trace)
    answer = stated_answer(trace)
    phrase = "" if answer.form == "none" else answer.text
    return find_given(trace, answer.letter or [phrase, *numbers(normalise(answer.text))][-1])
