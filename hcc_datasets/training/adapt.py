"""`hcc train --from`: adapt a calibrated cutter to a few labels, and keep it as it was on other traces.

Plain fine-tuning on a few dozen labels makes a cutter forget other traces. So the adapted heads read only the groups of
traces in which a label corrects the cutter, and the starting cutter stays inside the new one for the rest. So few
labels cannot calibrate a risk either, so they are added to the existing calibration, unless the user gives a separate
file for that.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from tqdm.auto import tqdm
from transformers import set_seed

from hcc_datasets.columns.versions import version_for
from hcc_datasets.digests import shuffled
from hcc_datasets.errors import HCCError
from hcc_datasets.labelling.corrections import short_key_of, trained_on
from hcc_datasets.labelling.labels import LabelledTrace
from hcc_datasets.labelling.scores import score
from hcc_datasets.layouts.selection import is_programming
from hcc_datasets.model.configuration_hcc import FORMAT_VERSION
from hcc_datasets.model.decision import curve_for, default_risk
from hcc_datasets.model.modeling_hcc import HCCModel
from hcc_datasets.traces.risk_groups import GROUPS
from hcc_datasets.training.anchors import anchor_traces
from hcc_datasets.training.cache import StateCache
from hcc_datasets.training.calibration import Judged, cross_fit
from hcc_datasets.training.nudge import anchor_batches, nudged
from hcc_datasets.training.recipes import CutterRecipe
from hcc_datasets.training.run import editors_of, judge, train_cutter
from hcc_datasets.training.splits import Split
from hcc_datasets.training.tensors import build_items

FOLDS = 3
# A fall in the share of removable text that is removed counts as worse from this size on.
_NOTICEABLE = 0.02


@dataclass
class Adapter:
    start: HCCModel
    recipe: CutterRecipe
    cache: StateCache
    seed: int = 0

    def __post_init__(self) -> None:
        self.recipe = replace(self.recipe, planted_share=0, replyless_share=0, boxless_share=0)
        self._anchors = [anchor_batches(traces, self.cache) for traces in anchor_traces()]
        self._earlier = self.start.config.calibration or {}
        self._risk = default_risk(self._earlier["curve"])

    def adapt(self, rows: Sequence[LabelledTrace], test: Sequence[LabelledTrace] = ()) -> HCCModel:
        """Return the adapted cutter. Its calibration's `adapted` field holds the scores before and after."""
        before, earlier, risk = judge(self.start, rows, self.cache), self._earlier, self._risk
        model, unseen = self.fit(before), self._left_out(before)
        are_right = list(map(self._is_right, before))
        groups = sorted({each.group for each, is_right in zip(before, are_right, strict=True) if not is_right})
        # An accepted cut lies just inside the threshold, so the slightest change would make it look premature.
        setting = [old if is_right else new for old, new, is_right in zip(before, unseen, are_right, strict=True)]
        added = [each for each in setting if each.group in groups and _joins_the_curves(each)]
        calibration = with_rows(earlier, added, groups)
        scores = {
            "before": scores_of(before, earlier, risk),
            "after": score([each.ruler for each in unseen], self._cuts_without_own_problem(unseen, added, groups)),
        }
        if test:
            scores["test, before"] = scores_of(judge(self.start, test, self.cache), earlier, risk)
            scores["test, after"] = scores_of(judge(model, test, self.cache), calibration, risk)
        adapted = {"risk": risk, "scores": scores, "groups": groups}
        model.config.calibration, model.card = calibration | {"adapted": adapted} | _provenance(earlier, rows), None
        return model

    def adapt_and_calibrate(self, split: Split) -> tuple[HCCModel, dict[str, Any]]:
        """Return a cutter with thresholds of its own, and its scores on the calibration traces before and after."""
        earlier, cache, rows = self._earlier, self.cache, split.calibration
        fitted = self.fit(judge(self.start, split.training, cache))
        model = train_cutter(
            replace(split, training=[]), fitted, self.recipe, cache_folder=cache.folder, device=cache.device
        )
        calibration = model.config.calibration or {}
        calibration |= _provenance(earlier, split.training, rows)
        risk, after = default_risk(calibration["curve"]), judge(model, rows, cache)
        scores = {
            "before": scores_of(judge(self.start, rows, cache), earlier, risk),
            "after": score([each.ruler for each in after], cross_fit(after, calibration, [risk])[risk]),
        }
        return model, {"risk": risk, "scores": scores}

    def fit(self, rows: Sequence[Judged]) -> HCCModel:
        """Return a cutter that has learned the labels which correct the starting cutter's cuts.

        A label that agrees with the cutter may only mean that a reviewer accepted the cut. Such a cut is late on
        purpose, and learning it as the conclusion would move all cuts later still. So those traces are only anchors.
        """
        accepted, wrong = [], defaultdict(list)
        for each in rows:
            if self._is_right(each):
                accepted.append(each.row.trace)
            else:
                wrong[version_for(self.start.config, each.row.trace)].append(each)
        anchors = [*self._anchors, anchor_batches(accepted, self.cache)] if wrong else []
        model, device = deepcopy(self.start), self.cache.device
        # If the starting cutter was itself adapted, each group goes on from the version that reads it.
        for version, some in sorted(wrong.items()):
            items, earlier = build_items([each.row for each in some], self.cache, self.recipe, self.seed), model
            set_seed(self.seed)
            model = nudged(self.start.versions()[version], items, anchors, self.recipe, device)
            model.config, model.card = deepcopy(earlier.config), None
            model.config.adapted_groups = [sorted({each.group for each in some}), *earlier.config.adapted_groups]
            model.config.format_version, model.earlier = FORMAT_VERSION, earlier.to(device)
        return model

    def _left_out(self, rows: Sequence[Judged]) -> list[Judged]:
        """Judge each row again, with a cutter that was adapted without the row's problem."""
        problems = shuffled({each.row.problem for each in rows}, f"{self.seed} ")
        found: dict[int, Judged] = {}
        for fold in tqdm(range(min(FOLDS, len(problems))), desc="Testing on left-out labels", unit="fold"):
            left_out = set(problems[fold::FOLDS])
            model = self.fit([each for each in rows if each.row.problem not in left_out])
            unseen = {index: each.row for index, each in enumerate(rows) if each.row.problem in left_out}
            found.update(zip(unseen, judge(model, list(unseen.values()), self.cache), strict=True))
        return [found[index] for index in range(len(rows))]

    def _cuts_without_own_problem(
        self, rows: Sequence[Judged], added: Sequence[Judged], groups: Collection[str]
    ) -> list[int]:
        return [
            each.cut(
                with_rows(self._earlier, [other for other in added if other.row.problem != each.row.problem], groups),
                self._risk,
            )
            for each in rows
        ]

    def _is_right(self, each: Judged) -> bool:
        """Whether the starting cutter cuts a trace where its label allows."""
        return each.ruler.first_safe <= each.cut(self._earlier, self._risk) <= each.row.last_kept


def usable_with(start: HCCModel, split: Split) -> Split:
    """Leave out the labels that would mislead a calibrated cutter which is adapted or calibrated again."""
    calibration = start.config.calibration or {}
    is_seen = trained_on(calibration)
    fresh = [row for row in split.calibration if not is_seen(row.trace)]
    # A program stays uncut whatever is learned from it, unless a calibration gives programs a threshold.
    may_cut_programs = calibration.get("programs") or split.calibration
    training = [row for row in split.training if may_cut_programs or not is_programming(row.fields, row.trace)]
    if split.training and not training:
        raise HCCError("Every label is of a program, which this cutter leaves whole. Give --calibration with programs.")
    left_out = {
        "traces that the cutter was adapted to cannot calibrate it": len(split.calibration) - len(fresh),
        "programs, which this cutter leaves whole": len(split.training) - len(training),
    }
    return replace(split, training=training, calibration=fresh, skipped=split.skipped + Counter(left_out))


def _provenance(
    start: Mapping[str, Any], trained: Sequence[LabelledTrace], others: Sequence[LabelledTrace] = ()
) -> dict[str, Any]:
    editors = editors_of([*trained, *others])
    traces = sorted({*start.get("trained_on", {}).get("traces", ()), *(short_key_of(row.trace) for row in trained)})
    return {"trained_on": {"rows": len(trained), "from_a_cutter": True, "traces": traces}, "editors": editors}


def with_rows(calibration: Mapping[str, Any], rows: Sequence[Judged], groups: Collection[str]) -> dict[str, Any]:
    """Add labelled traces to the curves of `groups`, and drop the calibration's scores, which no longer hold.

    A cutter with one curve for all groups gets a copy of it for each, so that the other groups keep their threshold.
    """
    found = {name: value for name, value in calibration.items() if name not in ("scores", "test")}
    curves = {name: list(curve_for(calibration, name)) for name in GROUPS}
    for each in (each for each in rows if not each.is_passed_over(calibration)):
        found["longest_characters"] = max(found.get("longest_characters", 0), each.row.trace.length)
        for name in [each.group] if "groups" in calibration else groups:
            curves[name].append(each.limit)
    return found | {"groups": {name: sorted(curve, reverse=True) for name, curve in curves.items() if curve}}


def scores_of(rows: Sequence[Judged], calibration: Mapping[str, Any], risk: float) -> dict[str, float]:
    return score([each.ruler for each in rows], [each.cut(calibration, risk) for each in rows])


def describe_change(groups: Collection[str]) -> str:
    kinds = "".join(f"\n  {text}" for name, text in GROUPS.items() if name in groups)
    return f"Your labels correct the cutter on these kinds of trace. It cuts all others exactly as before.{kinds}"


def warnings_about(change: Mapping[str, Any]) -> list[str]:
    """Say where the adapted cutter is worse than the one that it started from, and what is not known of it."""
    notes, scores = [], change["scores"]
    for prefix, where in (("", "your labels"), ("test, ", "the test traces")):
        if f"{prefix}after" in scores and (ways := _ways_worse(scores[f"{prefix}before"], scores[f"{prefix}after"])):
            notes.append(
                f"On {where}, the adapted cutter is worse than the one it started from in one way at least: it "
                f"{' and '.join(ways)}. Compare the two in the table before you use it."
            )
    if change.get("groups") == []:
        notes.append("Every label agrees with the cutter, so there was nothing to learn. It cuts as it did before.")
    elif "groups" in change:
        notes.append("The adapted cutter's risk is not measured. `hcc audit --labels` does that, on other traces.")
    return notes


def _ways_worse(before: Mapping[str, float], after: Mapping[str, float]) -> list[str]:
    ways = {
        "cuts more traces too early": after["premature"] > before["premature"],
        "removes less of the removable text": after["recovered"] <= before["recovered"] - _NOTICEABLE,
    }
    return [way for way, holds in ways.items() if holds]


def _joins_the_curves(each: Judged) -> bool:
    return each.row.calibrates and not each.row.is_open_ended
