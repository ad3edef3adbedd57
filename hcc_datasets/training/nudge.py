"""Fit a copy of a cutter's heads to a few labels, without letting them forget other traces.

Each step also pulls the weights, and the predictions for other traces (the anchors), back to where they were.
"""

import random
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from hcc_datasets.model.modeling_hcc import HCCModel, pad, padding_mask
from hcc_datasets.traces.trace import Trace
from hcc_datasets.training.cache import StateCache
from hcc_datasets.training.recipes import CutterRecipe
from hcc_datasets.training.tensors import TrainingItem, collate, feature_tensor

_RATE = 2e-3
_BATCH = 8
# With fewer steps, a handful of corrections is not learned.
_FEWEST_STEPS = 80
_ANCHOR_WEIGHT, _OPEN_WEIGHT = 0.5, 0.2
# The share of the way back to the starting weights that the first step takes. It falls with the learning rate.
_PULL = 0.05
# Smaller probabilities than this decide no cut.
_NEGLIGIBLE = 0.003

Batches = list[tuple[Tensor, Tensor, Tensor]]


def nudged(
    start: HCCModel,
    items: Sequence[TrainingItem],
    anchors: Sequence[Batches],
    recipe: CutterRecipe,
    device: torch.device,
) -> HCCModel:
    """Return the fitted copy, without `start`'s earlier versions. Each kind of `anchors` is drawn equally often."""
    # Dropout stays off: it spreads what a few labels teach to traces that are unlike them.
    model = deepcopy(start).eval()
    others, model.other_heads, model.earlier = model.other_heads, torch.nn.ModuleList(), None
    # cuDNN has no backward pass for a recurrent layer that is in evaluation mode.
    with torch.backends.cudnn.flags(enabled=False):
        for head in (model, *others):
            _fit_head(torch.nn.Module.to(head, device), items, [kind for kind in anchors if kind], recipe)
    model.other_heads = others
    return model


def anchor_batches(traces: Sequence[Trace], cache: StateCache) -> Batches:
    traces = sorted(traces, key=lambda trace: len(trace.sentences))
    states, cues = cache.states(traces), [feature_tensor(trace, cache.config.cues) for trace in traces]
    parts = (slice(first, first + _BATCH) for first in range(0, len(traces), _BATCH))
    return [(pad(states[part]), pad(cues[part]), padding_mask(states[part])) for part in parts]


def _fit_head(head: Any, items: Sequence[TrainingItem], anchors: Sequence[Batches], recipe: CutterRecipe) -> None:
    device, original = head.device, deepcopy(head).requires_grad_(False)
    by_length = sorted(items, key=lambda item: len(item.states))
    batches = [by_length[first : first + _BATCH] for first in range(0, len(items), _BATCH)]
    epochs = max(recipe.epochs, _FEWEST_STEPS // max(1, len(batches)))
    steps = [batch for _ in range(epochs) for batch in random.sample(batches, len(batches))]
    optimiser = torch.optim.Adam(head.parameters(), _RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, max(1, len(steps)))
    # Learn what is open-ended only if some label is. Otherwise the cutter would learn that nothing is.
    open_labels = any(item.is_open_ended for item in items)
    for batch in steps:
        inputs = collate(batch, recipe=recipe, open_labels=open_labels)
        loss = head(**{name: each.to(device) for name, each in inputs.items() if each is not None}).loss
        held = [each.to(device) for each in random.choice(random.choice(anchors))]
        (loss + _ANCHOR_WEIGHT * _drift(original(*held), head(*held))).backward()
        torch.nn.utils.clip_grad_norm_(head.parameters(), 1)
        optimiser.step()
        optimiser.zero_grad()
        for weight, old in zip(head.parameters(), original.parameters(), strict=True):
            weight.data.lerp_(old, _PULL * float(schedule.get_last_lr()[0]) / _RATE)
        schedule.step()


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
