"""Turn cut probabilities into a cut. Cutting and calibration share this code so that they agree."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hcc_datasets.answer_first.given import given_sentence
from hcc_datasets.columns.cuts import Cut, Prediction
from hcc_datasets.torchless import decisions
from hcc_datasets.traces.endings import Endings
from hcc_datasets.traces.trace import Trace


def after_given_answer(trace: Trace, probabilities: np.ndarray) -> np.ndarray:
    """Rule out every cut up to a given answer (one stated without derivation), since that is not a conclusion."""
    return decisions.later_than(probabilities, given_sentence(trace))


def choose_at_risk(endings: Endings, calibration: Mapping[str, Any], risk: float, group: str) -> int | None:
    """Return the last sentence to keep, or None if the group has too few calibration traces for so low a risk."""
    if risk < decisions.lowest_risk(decisions.curve_for(calibration, group)):
        return None
    return endings.choose(decisions.rule_for(risk, calibration, group))


def choose_most_likely(endings: Endings) -> int:
    return endings.choose(lambda probabilities: int(probabilities.argmax()))


def expected_loss(prediction: Prediction, cut: Cut, trace: Trace) -> float:
    """Return how many tokens a cut is expected to get wrong, which is what a better judge of this trace could gain.

    A late cut loses the tokens that it keeps after the conclusion. An early one spoils the whole trace.
    """
    ends, probabilities = prediction.token_counts.cumsum(), prediction.probabilities
    last_kept = cut.last_kept(trace)
    wasted = probabilities[: last_kept + 1] @ (ends[last_kept] - ends[: last_kept + 1])
    return float(wasted + probabilities[last_kept + 1 :].sum() * ends[-1])
