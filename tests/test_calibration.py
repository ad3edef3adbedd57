import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcc_datasets.labelling.labels import LabelledTrace
from hcc_datasets.labelling.scores import Ruler, score
from hcc_datasets.model.decision import first_safe, rule_for, soften, threshold_for, worth_the_risk
from hcc_datasets.traces.trace import parse_trace
from hcc_datasets.training.calibration import Judged, calibrate, fit_temperature, premature_below

# Four sentences of 300 non-space characters each.
TRACE = parse_trace("Q", "\n".join(["a" * 299 + "."] * 4) + "</think>5")


def labelled(earliest, ideal, problem="p"):
    return LabelledTrace(TRACE, problem, TRACE.sentences[earliest].end, TRACE.sentences[ideal].end)


def test_the_cut_waits_until_the_conclusion_is_likely_enough():
    probabilities = np.array([0.5, 0.125, 0.25, 0.125])
    assert [first_safe(probabilities, threshold) for threshold in (0, 0.5, 0.7, 0.9, 1)] == [0, 1, 2, 3, 3]


def test_a_cheap_wait_is_taken_and_a_dear_one_is_not():
    """Both traces are 90% sure of sentence 1. The doubt ends one sentence later, or at the last of twenty."""
    soon, late = np.zeros((2, 20))
    soon[[1, 2]] = late[[1, 19]] = 0.9, 0.1
    assert [worth_the_risk(p, 0.5) for p in (soon, late)] == [2, 1]
    # 0.9 * 18/20 removed pays for a risk of 0.1 up to odds of 8.1 to 1.
    assert [worth_the_risk(late, odds / (odds + 1)) for odds in (8, 8.2)] == [1, 19]


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=30).filter(any), st.lists(st.integers(0, 99), min_size=2))
def test_a_higher_threshold_never_cuts_earlier_and_the_highest_cuts_nothing(weights, percents):
    probabilities = np.array(weights) / sum(weights)
    cuts = [worth_the_risk(probabilities, percent / 100) for percent in [*sorted(percents), 100]]
    assert cuts == sorted(cuts)
    assert cuts[-1] == len(weights) - 1


def test_a_likely_premature_cut_is_not_taken_even_for_free():
    assert worth_the_risk(np.array([0.4, 0, 0, 0.6]), 0) == 3
    assert worth_the_risk(np.array([0.6, 0, 0, 0.4]), 0) == 0


def test_a_curve_is_read_with_the_rule_that_it_was_made_for():
    probabilities, curve = np.array([0.6, 0.4, 0, 0]), [0.5] * 99
    assert rule_for(0.03, {"curve": curve})(probabilities) == 0
    assert rule_for(0.03, {"curve": curve, "rule": "worth_the_risk"})(probabilities) == 1
    with pytest.raises(OSError, match=r"unknown rule, 'newer'\. Upgrade"):
        rule_for(0.03, {"curve": curve, "rule": "newer"})


def test_the_threshold_counts_one_unseen_row_as_premature():
    curve = np.arange(39, 0, -1) / 100
    assert [threshold_for(risk, curve) for risk in (0.02, 0.025, 0.05, 0.1)] == [1, 0.39, 0.38, 0.36]


def test_scores_worked_out_by_hand():
    rulers = [Ruler.of(labelled(1, 1))] * 4
    # Too early, exact, one sentence late, and no cut: 0 + 600 + 300 + 0 of 2,400 removable characters.
    assert score(rulers, [0, 1, 2, 3]) == {"premature": 0.25, "severe": 0.25, "recovered": 0.375, "on_target": 0.25}


def test_a_cut_between_the_two_labels_is_safe_and_earns_no_extra():
    assert score([Ruler.of(labelled(0, 2))], [1]) == {"premature": 0, "severe": 0, "recovered": 1, "on_target": 1}


@pytest.mark.parametrize("risk", [0.05, 0.2])
def test_the_risk_holds_on_new_rows_for_a_head_that_knows_nothing(risk):
    rng, ruler = np.random.default_rng(0), Ruler.of(labelled(1, 1))
    rows = rng.dirichlet([9, 1, 1, 1], 500)
    limits, premature = np.array([premature_below(ruler, row) for row in rows]), []
    for _ in range(2000):
        *known, new = rng.choice(len(rows), 40, replace=False)
        premature.append(worth_the_risk(rows[new], threshold_for(risk, sorted(limits[known], reverse=True))) < 1)
    assert np.mean(premature) == pytest.approx(risk, abs=3 * np.sqrt(risk / 2000))


def test_reported_scores_never_use_a_problems_own_rows():
    """Five rows of one problem fool the head alike. In sample they would raise the threshold and look safe."""
    rows = [labelled(2, 2, "hard")] * 5 + [labelled(2, 2, str(index)) for index in range(45)]
    probabilities = [np.array([0.9, 0, 0.1, 0])] * 5 + [np.array([0.25, 0, 0.75, 0])] * 45
    calibration = calibrate(list(map(Judged, rows, probabilities)), fit_confidence=False)
    # Stopping at the first sentence gains 0.9 * 3/4 - 1/4 over the third, at a risk of 0.1: odds of 4.25.
    assert threshold_for(0.05, calibration["curve"]) == pytest.approx(4.25 / 5.25, abs=1e-5)
    assert calibration["scores"]["risk 0.05"]["premature"] == 0.1


def test_softening_takes_a_root_of_the_odds():
    # Odds of 1:9 and 9:1 become 1:3 and 3:1.
    assert soften(np.array([0.1, 0.8, 0.1]), 2).tolist() == pytest.approx([0.25, 0.5, 0.25])
    assert soften(np.array([0, 1, 0]), 2).tolist() == [0, 1, 0]


def test_an_overconfident_head_is_softened_to_its_true_odds():
    """It claims 49 squared to 1 where it is right 49 times in 50."""
    rulers = [Ruler.of(labelled(1, 1))] * 98 + [Ruler.of(labelled(3, 3))] * 2
    assert fit_temperature(rulers, [np.array([0, 2401, 0, 1]) / 2402] * 100) == 2
