"""`hcc train --from`: adapt a calibrated cutter to a few labels, and keep it as it was on other traces.

Plain fine-tuning on a few dozen labels forgets, and that few cannot calibrate a risk. So each step also pulls the
predictions for a fixed set of other traces, the anchors, back to where they were, and the thresholds are kept.
"""

import json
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
from hcc_datasets.labelling.labels import LabelledTrace
from hcc_datasets.labelling.scores import score
from hcc_datasets.model.configuration_hcc import FORMAT_VERSION
from hcc_datasets.model.decision import default_risk
from hcc_datasets.model.modeling_hcc import HCCModel, pad, padding_mask
from hcc_datasets.resources import read_resource
from hcc_datasets.traces.trace import Trace, parse_trace
from hcc_datasets.training.cache import StateCache
from hcc_datasets.training.calibration import Judged, cross_fit
from hcc_datasets.training.recipes import CutterRecipe
from hcc_datasets.training.run import judge
from hcc_datasets.training.tensors import TrainingItem, build_items, collate, feature_tensor

FOLDS = 3
_RATE = 6e-4
_BATCH = 8
_FEWEST_STEPS = 0
_ANCHOR_WEIGHT = 2.0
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
        rows = map(json.loads, read_resource("model_card/written-traces.jsonl").splitlines())
        parsed = (parse_trace(row["question"], row["response"]) for row in rows)
        traces = sorted((each for each in parsed if isinstance(each, Trace)), key=lambda trace: len(trace.sentences))
        states, cues = self.cache.states(traces), [feature_tensor(trace, self.start.config.cues) for trace in traces]
        parts = (slice(first, first + _BATCH) for first in range(0, len(traces), _BATCH))
        self._anchors: list[Inputs] = [
            (pad(states[part]), pad(cues[part]), padding_mask(states[part])) for part in parts
        ]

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
        model.config.calibration = calibration | {
            "adapted": {"risk": risk, "scores": scores},
            "trained_on": {"rows": len(rows), "from_a_cutter": True},
            "editors": sorted({str(row.fields["editor"]) for row in rows if "editor" in row.fields}),
        }
        model.config.format_version, model.card = FORMAT_VERSION, None
        return model

    def fit(self, items: Sequence[TrainingItem]) -> HCCModel:
        set_seed(self.seed)
        model = deepcopy(self.start)
        torch.nn.Module.to(model, self.cache.device)
        others, model.other_heads = model.other_heads, torch.nn.ModuleList()
        # cuDNN has no backward pass for a recurrent layer that is in evaluation mode, as it is for the anchors.
        with torch.backends.cudnn.flags(enabled=False):
            for head in (model, *others):
                self._fit_head(head, items)
        model.other_heads = others
        return model.eval()

    def _fit_head(self, head: Any, items: Sequence[TrainingItem]) -> None:
        device, original = self.cache.device, deepcopy(head).eval().requires_grad_(False)
        by_length = sorted(items, key=lambda item: len(item.states))
        batches = [by_length[first : first + _BATCH] for first in range(0, len(items), _BATCH)]
        epochs = max(self.recipe.epochs, _FEWEST_STEPS // max(1, len(batches)))
        steps = [batch for _ in range(epochs) for batch in random.sample(batches, len(batches))]
        optimiser = torch.optim.Adam(head.parameters(), _RATE)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, max(1, len(steps)))
        # Labels without an open-ended trace would teach a cutter that there are none.
        open_labels = any(item.is_open_ended for item in items)
        for batch in steps:
            inputs = collate(batch, recipe=self.recipe, open_labels=open_labels)
            loss = head.train()(**{name: each.to(device) for name, each in inputs.items() if each is not None}).loss
            anchors = [each.to(device) for each in random.choice(self._anchors)]
            (loss + _ANCHOR_WEIGHT * _drift(original(*anchors), head.eval()(*anchors), open_labels)).backward()
            torch.nn.utils.clip_grad_norm_(head.parameters(), 1)
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()


def _drift(before: Any, after: Any, with_open_ended: bool) -> Tensor:
    """Return the cross-entropy of the new predictions against the old ones, which is least where they agree."""
    new = after.logits.log_softmax(1).masked_fill(after.logits.isinf(), 0)
    drift = -(before.logits.softmax(1) * new).sum(1).mean()
    if with_open_ended and after.open_logits is not None:
        drift += torch.nn.functional.binary_cross_entropy_with_logits(after.open_logits, before.open_logits.sigmoid())
    return drift


def with_rows(calibration: Mapping[str, Any], rows: Sequence[Judged]) -> dict[str, Any]:
    """Add the randomly chosen rows to the calibration's curves, and drop the scores, which no longer hold."""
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


def is_worse(before: Mapping[str, float], after: Mapping[str, float]) -> list[str]:
    """Return the ways in which the adapted cutter is worse."""
    ways = {
        "cuts more traces too early": after["premature"] > before["premature"],
        "removes less of the removable text": after["recovered"] <= before["recovered"] - _NOTICEABLE,
    }
    return [way for way, holds in ways.items() if holds]


def _cross_fitted_scores(rows: Sequence[Judged], calibration: Mapping[str, Any], risk: float) -> dict[str, float]:
    """Score each row at thresholds that its own problem had no part in."""
    joined, others = [each for each in rows if _joins_the_curves(each)], [e for e in rows if not _joins_the_curves(e)]
    kept = cross_fit(joined, calibration, [risk])[risk] + [each.cut(calibration, risk) for each in others]
    return score([each.ruler for each in joined + others], kept)


def _joins_the_curves(each: Judged) -> bool:
    return each.row.calibrates and not each.row.is_open_ended
