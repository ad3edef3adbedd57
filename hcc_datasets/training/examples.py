"""Labelled traces as the tensors that the head trains on."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hcc_datasets.model.modeling_hcc import pad, padding_mask
from hcc_datasets.traces.cues import compute_cues
from hcc_datasets.traces.trace import Trace
from hcc_datasets.training.augment import plant_answers, without_reply
from hcc_datasets.training.cache import StateCache
from hcc_datasets.training.labels import LabelledTrace
from hcc_datasets.training.recipes import Recipe
from hcc_datasets.training.targets import forward_progress


@dataclass(frozen=True)
class Example:
    states: Tensor
    cues: Tensor
    replyless_cues: Tensor
    kept: int
    uncertainty: Tensor
    geometry: Tensor


def build_examples(rows: Sequence[LabelledTrace], cache: StateCache, recipe: Recipe, seed: int) -> list[Example]:
    scored = range(0, len(rows), recipe.uncertainty_every)
    rows = [*rows, *plant_answers(rows, share=recipe.planted_share, seed=seed)]
    states = cache.states([row.trace for row in rows])
    nll = dict(zip(scored, _standardised(cache.nll([rows[index].trace for index in scored])), strict=True))
    progress = _standardised([forward_progress(trace_states) for trace_states in states])
    examples = []
    for index, row in enumerate(rows):
        cues = cue_tensor(row.trace, cache.config.cues)
        bare = without_reply(row.trace) if recipe.replyless_share else None
        examples.append(
            Example(
                states=states[index],
                cues=cues,
                replyless_cues=cue_tensor(bare, cache.config.cues) if bare else cues,
                kept=row.last_kept + 1,
                uncertainty=nll.get(index, torch.full((len(cues),), torch.nan)),
                geometry=progress[index],
            )
        )
    return examples


def cue_tensor(trace: Trace, names: Sequence[str]) -> Tensor:
    return torch.from_numpy(compute_cues(trace, names))


def collate(examples: Sequence[Example], *, replyless_share: float) -> dict[str, Tensor]:
    states = [example.states for example in examples]
    return {
        "states": pad(states),
        "mask": padding_mask(states),
        "cues": pad([e.replyless_cues if random.random() < replyless_share else e.cues for e in examples]),
        "labels": torch.tensor([example.kept for example in examples]),
        "uncertainty_targets": pad([example.uncertainty for example in examples]),
        "geometry_targets": pad([example.geometry for example in examples]),
    }


def _standardised(targets: list[Tensor]) -> list[Tensor]:
    """Zero mean and unit spread, so that one loss weight suits every backbone."""
    known = torch.cat(targets)
    known = known[~known.isnan()]
    if len(known) < 2:
        return targets
    mean, spread = known.mean(), known.std().clamp(min=1e-6)
    return [(target - mean) / spread for target in targets]
