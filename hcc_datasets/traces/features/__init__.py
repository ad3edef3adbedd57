"""Compute the text features that a cutter reads for each sentence. Cutting, training and calibration all use this."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from hcc_datasets.errors import HCCError
from hcc_datasets.traces.delimiters import Parts
from hcc_datasets.traces.features.by_patterns import pattern_features
from hcc_datasets.traces.features.by_words import FeatureColumns, word_features
from hcc_datasets.traces.loops import outside_loops, with_sentences
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.trace import Trace


class TextFeatures(NamedTuple):
    shown: np.ndarray
    """The indices of the sentences that the cutter reads."""
    values: np.ndarray
    """One row of features for each sentence in `shown`."""
    sentences: int

    def for_every_sentence(self, probabilities: np.ndarray) -> np.ndarray:
        """Spread the cutter's probabilities over all sentences, with 0 for those that it did not read."""
        spread = np.zeros(self.sentences, dtype=np.float32)
        spread[self.shown] = probabilities
        return spread


def features_of(trace: Trace, names: Sequence[str]) -> TextFeatures:
    # Older cutters read only `pattern_features`. They still see repetition loops, so that their output does not change.
    sees_loops = set(names) <= set(feature_names(pattern_features))
    shown = np.arange(len(trace.sentences)) if sees_loops else outside_loops(trace)
    table = compute_features(with_sentences(trace, shown), names)
    return TextFeatures(shown, table, len(trace.sentences))


def compute_features(trace: Trace, names: Sequence[str]) -> np.ndarray:
    """Return the named text features as an array of shape (sentences, len(names))."""
    if not names:
        return np.zeros((len(trace.sentences), 0), dtype=np.float32)
    features: FeatureColumns = {}
    for compute in (word_features, pattern_features):
        if not set(feature_names(compute)).isdisjoint(names):
            features |= compute(trace)
    if unknown := [name for name in names if name not in features]:
        raise HCCError(
            f"This cutter needs text features that the installed version lacks ({', '.join(unknown)}). "
            "Upgrade hcc-datasets."
        )
    return np.array([features[name] for name in names], dtype=np.float32).T.copy()


def feature_names(compute: Callable[[Trace], FeatureColumns] = pattern_features) -> list[str]:
    """Return the names of the features that `pattern_features` or `word_features` computes."""
    return list(_names(compute))


@cache
def _names(compute: Callable[[Trace], FeatureColumns]) -> tuple[str, ...]:
    return tuple(compute(Trace("", ".", [Span(0, 1)], Parts(Span(0, 1), "", False), "", range(0))))
