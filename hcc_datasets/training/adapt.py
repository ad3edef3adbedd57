"""`hcc train --from`: adapt a calibrated cutter to a few labels, and keep it as it was on other traces.

Plain fine-tuning on a few dozen labels makes a cutter forget other traces. So each step also pulls the weights, and
the predictions for a fixed set of other traces, back to where they were. So few labels cannot calibrate a risk
either, so they are added to the cutter's existing calibration, unless the user gives a separate file for that.
"""

import random
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm
from transformers import set_seed

from hcc_datasets.digests import shuffled
from hcc_datasets.labelling.corrections import short_key_of
from hcc_datasets.labelling.labels import LabelledTrace
from hcc_datasets.labelling.scores import score
from hcc_datasets.model.configuration_hcc import FORMAT_VERSION
from hcc_datasets.model.decision import default_risk
from hcc_datasets.model.modeling_hcc import HCCModel, pad, padding_mask
from hcc_datasets.traces.risk_groups import LONG_GROUPS
from hcc_datasets.traces.trace import Trace
from hcc_datasets.training.anchors import anchor_traces
from hcc_datasets.training.cache import StateCache
from hcc_datasets.training.calibration import Judged, cross_fit
from hcc_datasets.training.recipes import CutterRecipe
from hcc_datasets.training.run import editors_of, judge, train_cutter
from hcc_datasets.training.splits import Split
from hcc_datasets.training.tensors import TrainingItem, build_items, collate, feature_tensor

FOLDS = 3
_RATE = 2e-3
_BATCH = 8
# With fewer steps, a handful of corrections is not learned.
_FEWEST_STEPS = 80
_ANCHOR_WEIGHT, _OPEN_WEIGHT = 0.5, 0.2
# The share of the way back to the starting weights that the first step takes. It falls with the learning rate.
_PULL = 0.05
# Smaller probabilities than this decide no cut.
_NEGLIGIBLE = 0.003
# A fall in the share of removable text that is removed counts as worse from this size on.
_NOTICEABLE = 0.02

Inputs = tuple[Tensor, Tensor, Tensor]


@dataclass
class Adapter:
    start: HCCModel
    recipe: CutterRecipe
    cache: StateCache
    seed: int = 0

    def __post_init__(self) -> None:
        self.recipe = replace(self.recipe, planted_share=0, replyless_share=0, boxless_share=0)
        self._anchors = list(map(self._batches, anchor_traces()))

    def adapt(self, rows: Sequence[LabelledTrace], test: Sequence[LabelledTrace] = ()) -> HCCModel:
        """Return the adapted cutter. Its calibration's `adapted` field holds the scores before and after."""
        items = build_items(rows, self.cache, self.recipe, self.seed)
        problems, unseen = shuffled({row.problem for row in rows}, f"{self.seed} "), []
        for fold in tqdm(range(min(FOLDS, len(problems))), desc="Testing on left-out labels", unit="fold"):
            left_out = set(problems[fold::FOLDS])
            model = self.fit([item for item in items if item.problem not in left_out])
            unseen += judge(model, [row for row in rows if row.problem in left_out], self.cache)
        earlier, model = self.start.config.calibration or {}, self.fit(items)
        calibration = with_rows(earlier, unseen)
        risk = default_risk(earlier["curve"])
        scores = {
            "before": scores_of(judge(self.start, rows, self.cache), earlier, risk),
            "after": _cross_fitted_scores(unseen, calibration, risk),
        }
        if test:
            scores["test, before"] = scores_of(judge(self.start, test, self.cache), earlier, risk)
            scores["test, after"] = scores_of(judge(model, test, self.cache), calibration, risk)
        adapted = {"risk": risk, "scores": scores, "groups": sorted({each.group for each in unseen})}
        model.config.calibration = calibration | {"adapted": adapted} | _provenance(earlier, rows)
        model.config.format_version, model.card = FORMAT_VERSION, None
        return model

    def adapt_and_calibrate(self, split: Split) -> tuple[HCCModel, dict[str, Any]]:
        """Return a cutter with thresholds of its own, and its scores on the calibration traces before and after."""
        earlier, cache, rows = self.start.config.calibration or {}, self.cache, split.calibration
        fitted = self.fit(build_items(split.training, cache, self.recipe, self.seed))
        model = train_cutter(
            replace(split, training=[]), fitted, self.recipe, cache_folder=cache.folder, device=cache.device
        )
        calibration = model.config.calibration or {}
        calibration |= _provenance(earlier, split.training, rows)
        risk = default_risk(calibration["curve"])
        scores = {
            "before": scores_of(judge(self.start, rows, cache), earlier, risk),
            "after": _cross_fitted_scores(judge(model, rows, cache), calibration, risk),
        }
        return model, {"risk": risk, "scores": scores}

    def fit(self, items: Sequence[TrainingItem]) -> HCCModel:
        set_seed(self.seed)
        # Dropout stays off: it spreads what a few labels teach to traces that are unlike them.
        model = deepcopy(self.start).eval()
        torch.nn.Module.to(model, self.cache.device)
        others, model.other_heads = model.other_heads, torch.nn.ModuleList()
        # cuDNN has no backward pass for a recurrent layer that is in evaluation mode.
        with torch.backends.cudnn.flags(enabled=False):
            for head in (model, *others):
                self._fit_head(head, items)
        model.other_heads = others
        return model

    def _fit_head(self, head: Any, items: Sequence[TrainingItem]) -> None:
        device, original = self.cache.device, deepcopy(head).requires_grad_(False)
        by_length = sorted(items, key=lambda item: len(item.states))
        batches = [by_length[first : first + _BATCH] for first in range(0, len(items), _BATCH)]
        epochs = max(self.recipe.epochs, _FEWEST_STEPS // max(1, len(batches)))
        steps = [batch for _ in range(epochs) for batch in random.sample(batches, len(batches))]
        optimiser = torch.optim.Adam(head.parameters(), _RATE)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, max(1, len(steps)))
        # Learn what is open-ended only if some label is. Otherwise the cutter would learn that nothing is.
        open_labels = any(item.is_open_ended for item in items)
        for batch in steps:
            inputs = collate(batch, recipe=self.recipe, open_labels=open_labels)
            loss = head(**{name: each.to(device) for name, each in inputs.items() if each is not None}).loss
            anchors = [each.to(device) for each in random.choice(random.choice(self._anchors))]
            (loss + _ANCHOR_WEIGHT * _drift(original(*anchors), head(*anchors))).backward()
            torch.nn.utils.clip_grad_norm_(head.parameters(), 1)
            optimiser.step()
            optimiser.zero_grad()
            for weight, old in zip(head.parameters(), original.parameters(), strict=True):
                weight.data.lerp_(old, _PULL * float(schedule.get_last_lr()[0]) / _RATE)
            schedule.step()

    def _batches(self, traces: Sequence[Trace]) -> list[Inputs]:
        traces = sorted(traces, key=lambda trace: len(trace.sentences))
        states, cues = self.cache.states(traces), [feature_tensor(trace, self.start.config.cues) for trace in traces]
        parts = (slice(first, first + _BATCH) for first in range(0, len(traces), _BATCH))
        return [(pad(states[part]), pad(cues[part]), padding_mask(states[part])) for part in parts]


def _drift(before: Any, after: Any) -> Tensor:
    """Return a loss that is least where the new predictions agree with the old ones.

    A cut depends on the small chance that a trace concludes later still. Cross-entropy hardly notices a change in
    that, so the log-odds of having concluded are compared too.
    """
    is_sentence = before.logits.isfinite()
    new = after.logits.log_softmax(1).masked_fill(~is_sentence, 0)
    gaps = (_log_odds(after.logits) - _log_odds(before.logits)).square() * is_sentence
    drift = (gaps.sum(1) / is_sentence.sum(1) - (before.logits.softmax(1) * new).sum(1)).mean()
    if after.open_logits is not None:
        drift += _OPEN_WEIGHT * (after.open_logits - before.open_logits).square().mean()
    return drift


def _log_odds(logits: Tensor) -> Tensor:
    concluded = logits.softmax(1).cumsum(1).clamp(0, 1)
    return (concluded + _NEGLIGIBLE).log() - (1 - concluded + _NEGLIGIBLE).log()


def _provenance(
    start: Mapping[str, Any], trained: Sequence[LabelledTrace], others: Sequence[LabelledTrace] = ()
) -> dict[str, Any]:
    editors = editors_of([*trained, *others])
    traces = sorted({*start.get("trained_on", {}).get("traces", ()), *(short_key_of(row.trace) for row in trained)})
    return {"trained_on": {"rows": len(trained), "from_a_cutter": True, "traces": traces}, "editors": editors}


def with_rows(calibration: Mapping[str, Any], rows: Sequence[Judged]) -> dict[str, Any]:
    """Add the labels of randomly drawn traces to the calibration, and drop its scores, which no longer hold."""
    found = {name: value for name, value in deepcopy(dict(calibration)).items() if name not in ("scores", "test")}
    for each in filter(_joins_the_curves, rows):
        found["curve"].append(each.limit)
        found["longest_characters"] = max(found.get("longest_characters", 0), each.row.trace.length)
        if "groups" in found and not each.is_passed_over(found):
            found["groups"].setdefault(each.group, []).append(each.limit)
    for curve in (found["curve"], *found.get("groups", {}).values()):
        curve.sort(reverse=True)
    return found


def scores_of(rows: Sequence[Judged], calibration: Mapping[str, Any], risk: float) -> dict[str, float]:
    return score([each.ruler for each in rows], [each.cut(calibration, risk) for each in rows])


def warnings_about(change: Mapping[str, Any]) -> list[str]:
    """Say where the adapted cutter is worse than the one that it started from, and what is not known of it."""
    notes, scores = [], change["scores"]
    for prefix, where in (("", "your labels"), ("test, ", "the test traces")):
        if f"{prefix}after" in scores and (ways := _ways_worse(scores[f"{prefix}before"], scores[f"{prefix}after"])):
            notes.append(
                f"On {where}, the adapted cutter is worse than the one it started from in one way at least: it "
                f"{' and '.join(ways)}. Compare the two in the table before you use it."
            )
    if "groups" in change:
        notes.append("The adapted cutter's risk is not measured. `hcc audit --labels` does that, on other traces.")
        if not LONG_GROUPS.intersection(change["groups"]):
            notes.append(
                "No label is of a long trace. If your labels end later than the cutter's cuts, it may now remove "
                "far less from long traces. Label some, or keep the earlier cutter for them."
            )
    return notes


def _ways_worse(before: Mapping[str, float], after: Mapping[str, float]) -> list[str]:
    ways = {
        "cuts more traces too early": after["premature"] > before["premature"],
        "removes less of the removable text": after["recovered"] <= before["recovered"] - _NOTICEABLE,
    }
    return [way for way, holds in ways.items() if holds]


def _cross_fitted_scores(rows: Sequence[Judged], calibration: Mapping[str, Any], risk: float) -> dict[str, float]:
    """Score each row at thresholds that are computed without the rows of the same problem."""
    joined, others = [each for each in rows if _joins_the_curves(each)], [e for e in rows if not _joins_the_curves(e)]
    kept = cross_fit(joined, calibration, [risk])[risk] + [each.cut(calibration, risk) for each in others]
    return score([each.ruler for each in joined + others], kept)


def _joins_the_curves(each: Judged) -> bool:
    return each.row.calibrates and not each.row.is_open_ended
