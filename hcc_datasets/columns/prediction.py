"""Compute cut probabilities and choose a cut. Cutting and calibration share this code so that they agree."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from hcc_datasets.answer_first.given import given_sentence
from hcc_datasets.model.decision import curve_for, later_than, lowest_risk, rule_for
from hcc_datasets.model.modeling_hcc import HCCModel, Judgement
from hcc_datasets.traces.endings import Endings
from hcc_datasets.traces.features import TextFeatures
from hcc_datasets.traces.trace import Trace


def run_model(model: HCCModel, states: Sequence[torch.Tensor], features: Sequence[TextFeatures]) -> list[Judgement]:
    """Return the model's probabilities for every sentence of each trace, with 0 for those inside a loop."""
    found = model.estimate(
        [table[torch.from_numpy(each.shown)] for table, each in zip(states, features, strict=True)],
        [torch.from_numpy(each.values) for each in features],
    )
    return [
        Judgement(each.for_every_sentence(probabilities), open_ended)
        for each, (probabilities, open_ended) in zip(features, found, strict=True)
    ]


def after_given_answer(trace: Trace, probabilities: np.ndarray) -> np.ndarray:
    """Rule out every cut up to a given answer (one stated without derivation), since that is not a conclusion."""
    return later_than(probabilities, given_sentence(trace))


def choose_at_risk(endings: Endings, calibration: Mapping[str, Any], risk: float, group: str) -> int | None:
    """Return the last sentence to keep, or None if the group has too few calibration traces for so low a risk."""
    if risk < lowest_risk(curve_for(calibration, group)):
        return None
    return endings.choose(rule_for(risk, calibration, group))


def choose_most_likely(endings: Endings) -> int:
    return endings.choose(lambda probabilities: int(probabilities.argmax()))
