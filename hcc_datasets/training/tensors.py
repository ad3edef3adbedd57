"""Turn labelled traces into the tensors that the head (the cutter's small network) trains on."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hcc_datasets.labelling.labels import LabelledTrace
from hcc_datasets.labelling.scores import Ruler
from hcc_datasets.model.modeling_hcc import pad, padding_mask
from hcc_datasets.traces.features import compute_features
from hcc_datasets.traces.trace import Trace
from hcc_datasets.training.augment import plant_answers, without_box, without_reply
from hcc_datasets.training.cache import StateCache
from hcc_datasets.training.recipes import CutterRecipe
from hcc_datasets.training.targets import forward_progress


@dataclass(frozen=True)
class TrainingItem:
    problem: str
    states: Tensor
    cues: Tensor
    replyless_features: Tensor
    boxless_features: Tensor
    kept: int
    accepted: Tensor
    """For t = 0..T, whether keeping t sentences counts as correct."""
    is_open_ended: bool
    uncertainty: Tensor
    geometry: Tensor


def build_items(
    rows: Sequence[LabelledTrace], cache: StateCache, recipe: CutterRecipe, seed: int
) -> list[TrainingItem]:
    """Return an item for each row, in order, followed by the extra copies from `plant_answers`."""
    scored = range(0, len(rows), recipe.uncertainty_every)
    rows = [*rows, *plant_answers(rows, share=recipe.planted_share, seed=seed)]
    states = cache.states([row.trace for row in rows])
    nll = dict(zip(scored, _standardised(cache.nll([rows[index].trace for index in scored])), strict=True))
    progress = _standardised([forward_progress(trace_states) for trace_states in states])
    items = []
    for index, row in enumerate(rows):
        cues = feature_tensor(row.trace, cache.config.cues)
        bare = without_reply(row.trace) if recipe.replyless_share else None
        boxless = without_box(row.trace) if recipe.boxless_share else None
        items.append(
            TrainingItem(
                problem=row.problem,
                states=states[index],
                cues=cues,
                replyless_features=feature_tensor(bare, cache.config.cues) if bare else cues,
                boxless_features=feature_tensor(boxless, cache.config.cues) if boxless else cues,
                kept=row.last_kept + 1,
                accepted=_accepted(row, recipe.accepted_lateness),
                is_open_ended=row.is_open_ended,
                uncertainty=nll.get(index, torch.full((len(cues),), torch.nan)),
                geometry=progress[index],
            )
        )
    return items


def _accepted(row: LabelledTrace, lateness: int | None) -> Tensor:
    accepted = torch.zeros(len(row.trace.sentences) + 1, dtype=torch.bool)
    accepted[row.last_kept + 1] = True
    if lateness is not None:
        ruler = Ruler.of(row)
        accepted[ruler.first_safe + 1 : (ruler.ends <= ruler.ideal + lateness).sum() + 1] = True
    return accepted


def feature_tensor(trace: Trace, names: Sequence[str]) -> Tensor:
    return torch.from_numpy(compute_features(trace, names))


def collate(
    items: Sequence[TrainingItem], *, recipe: CutterRecipe, open_labels: bool = True
) -> dict[str, Tensor | None]:
    shares = [recipe.replyless_share, recipe.boxless_share, 1 - recipe.replyless_share - recipe.boxless_share]
    states = [item.states for item in items]
    return {
        "states": pad(states),
        "mask": padding_mask(states),
        "cues": pad([random.choices([e.replyless_features, e.boxless_features, e.cues], shares)[0] for e in items]),
        "labels": torch.tensor([item.kept for item in items]),
        "accepted": pad([item.accepted for item in items]),
        "open_labels": torch.tensor([item.is_open_ended for item in items]) if open_labels else None,
        "uncertainty_targets": pad([item.uncertainty for item in items]),
        "geometry_targets": pad([item.geometry for item in items]),
    }


def _standardised(targets: list[Tensor]) -> list[Tensor]:
    """Scale the targets to zero mean and unit variance, so that one loss weight suits every language model."""
    known = torch.cat(targets)
    known = known[~known.isnan()]
    if len(known) < 2:
        return targets
    mean, spread = known.mean(), known.std().clamp(min=1e-6)
    return [(target - mean) / spread for target in targets]
