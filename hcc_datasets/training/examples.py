"""Labelled traces as the tensors that the head trains on."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hcc_datasets.model.modeling_hcc import pad, padding_mask
from hcc_datasets.traces.cues import compute_cues
from hcc_datasets.traces.trace import Trace
from hcc_datasets.training.augment import plant_answers, without_box, without_reply
from hcc_datasets.training.cache import StateCache
from hcc_datasets.training.labels import LabelledTrace
from hcc_datasets.training.recipes import Recipe
from hcc_datasets.training.scores import Ruler
from hcc_datasets.training.targets import forward_progress


@dataclass(frozen=True)
class Example:
    problem: str
    states: Tensor
    cues: Tensor
    replyless_cues: Tensor
    boxless_cues: Tensor
    kept: int
    accepted: Tensor
    """For each number of sentences from 0 on, whether keeping that many counts as right."""
    is_open_ended: bool
    uncertainty: Tensor
    geometry: Tensor


def build_examples(rows: Sequence[LabelledTrace], cache: StateCache, recipe: Recipe, seed: int) -> list[Example]:
    """Return an example for each row, in order, and then the copies that have their answer given away."""
    scored = range(0, len(rows), recipe.uncertainty_every)
    rows = [*rows, *plant_answers(rows, share=recipe.planted_share, seed=seed)]
    states = cache.states([row.trace for row in rows])
    nll = dict(zip(scored, _standardised(cache.nll([rows[index].trace for index in scored])), strict=True))
    progress = _standardised([forward_progress(trace_states) for trace_states in states])
    examples = []
    for index, row in enumerate(rows):
        cues = cue_tensor(row.trace, cache.config.cues)
        bare = without_reply(row.trace) if recipe.replyless_share else None
        boxless = without_box(row.trace) if recipe.boxless_share else None
        examples.append(
            Example(
                problem=row.problem,
                states=states[index],
                cues=cues,
                replyless_cues=cue_tensor(bare, cache.config.cues) if bare else cues,
                boxless_cues=cue_tensor(boxless, cache.config.cues) if boxless else cues,
                kept=row.last_kept + 1,
                accepted=_accepted(row, recipe.accepted_lateness),
                is_open_ended=row.is_open_ended,
                uncertainty=nll.get(index, torch.full((len(cues),), torch.nan)),
                geometry=progress[index],
            )
        )
    return examples


def _accepted(row: LabelledTrace, lateness: int | None) -> Tensor:
    accepted = torch.zeros(len(row.trace.sentences) + 1, dtype=torch.bool)
    accepted[row.last_kept + 1] = True
    if lateness is not None:
        ruler = Ruler.of(row)
        accepted[ruler.first_safe + 1 : (ruler.ends <= ruler.ideal + lateness).sum() + 1] = True
    return accepted


def cue_tensor(trace: Trace, names: Sequence[str]) -> Tensor:
    return torch.from_numpy(compute_cues(trace, names))


def collate(examples: Sequence[Example], *, recipe: Recipe, open_labels: bool = True) -> dict[str, Tensor | None]:
    shares = [recipe.replyless_share, recipe.boxless_share, 1 - recipe.replyless_share - recipe.boxless_share]
    states = [example.states for example in examples]
    return {
        "states": pad(states),
        "mask": padding_mask(states),
        "cues": pad([random.choices([e.replyless_cues, e.boxless_cues, e.cues], shares)[0] for e in examples]),
        "labels": torch.tensor([example.kept for example in examples]),
        "accepted": pad([example.accepted for example in examples]),
        "open_labels": torch.tensor([example.is_open_ended for example in examples]) if open_labels else None,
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
