"""Fit the head (the cutter's small trained network) with `transformers.Trainer`."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Sampler
from transformers import Trainer, TrainingArguments, set_seed

from hcc_datasets.digests import shuffled
from hcc_datasets.model import HCCConfig, HCCModel
from hcc_datasets.model.layers import Standardise
from hcc_datasets.model.modeling_hcc import Judgement
from hcc_datasets.training.recipes import CutterRecipe
from hcc_datasets.training.tensors import TrainingItem, collate

# Without a floor, a feature that barely varies in training would become huge when it does vary later.
_SMALLEST_SCALE = 0.05
# States have about a thousand dimensions. At unit variance their input layer would learn far faster than the rest.
_STATE_SPREAD = 0.1
_FINE_TUNING_RATE = 4e-4
_LENGTH_BLUR = 0.2


class _LikeLengthSampler(Sampler[int]):
    """Batches traces of similar length to reduce padding, and shuffles the batches."""

    def __init__(self, lengths: Sequence[int], batch_size: int) -> None:
        self.lengths, self.batch_size = torch.tensor(lengths), batch_size

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[int]:
        blurred = self.lengths * (1 + _LENGTH_BLUR * torch.rand(len(self)))
        *full, last = blurred.argsort(descending=True).split(self.batch_size)
        return iter(torch.cat([*(full[index] for index in torch.randperm(len(full))), last]).tolist())


class _LikeLengthTrainer(Trainer):
    def _get_train_sampler(self, train_dataset: Any = None) -> Sampler[int]:
        items: Any = self.train_dataset
        return _LikeLengthSampler([len(item.states) for item in items], self.args.train_batch_size)


def fit_cutter(
    start: HCCConfig | HCCModel, items: Sequence[TrainingItem], recipe: CutterRecipe, *, device: torch.device, seed: int
) -> HCCModel:
    """Train each of the cutter's heads by itself, from new weights or from those of `start`."""
    config = start.config if isinstance(start, HCCModel) else start
    starts: list[Any] = (
        [start, *start.other_heads] if isinstance(start, HCCModel) else [config.one_head()] * config.heads
    )
    model, *others = (
        fit_head(each, items, recipe, device=device, seed=(seed * len(starts) + number) % 2**32)
        for number, each in enumerate(starts)
    )
    model.config, model.other_heads = config, torch.nn.ModuleList(others)
    return model.eval()


def fit_head(
    start: HCCConfig | HCCModel, items: Sequence[TrainingItem], recipe: CutterRecipe, *, device: torch.device, seed: int
) -> HCCModel:
    set_seed(seed)
    model = start if isinstance(start, HCCModel) else _new_head(start, items)
    with tempfile.TemporaryDirectory() as scratch:
        arguments = TrainingArguments(
            output_dir=scratch,
            num_train_epochs=recipe.epochs,
            per_device_train_batch_size=recipe.batch_size,
            learning_rate=_FINE_TUNING_RATE if model is start else recipe.learning_rate,
            weight_decay=recipe.weight_decay,
            warmup_steps=0.1,
            seed=seed,
            use_cpu=device.type == "cpu",
            dataloader_pin_memory=False,
            remove_unused_columns=False,
            logging_strategy="no",
            save_strategy="no",
            report_to="none",
        )
        # Labels without an open-ended trace would teach a cutter that there are none.
        collator = partial(collate, recipe=recipe, open_labels=any(item.is_open_ended for item in items))
        trainer = _LikeLengthTrainer(model=model, args=arguments, data_collator=collator, train_dataset=items)
        trainer.train()
    del model.config.use_cache  # Trainer sets it, and the head has no cache.
    return model.eval()


def _new_head(config: HCCConfig, items: Sequence[TrainingItem]) -> HCCModel:
    model = HCCModel(config)
    if config.reads_states:
        _fit_scaler(model.state_scaler, [item.states for item in items])
        model.state_scaler.scale /= _STATE_SPREAD
    if measurements := len(config.cues) - config.word_slots:
        _fit_scaler(model.cue_scaler, [item.cues[:, :measurements] for item in items])
    if config.word_slots:
        known = _commonest_words(items, measurements, config.vocabulary_size - 1)
        model.word_input.vocabulary[config.vocabulary_size - len(known) :] = known
    return model


def _commonest_words(items: Sequence[TrainingItem], first_slot: int, count: int) -> Tensor:
    """Return the sorted codes of the words used by the most problems. Rare words would invite memorising."""
    of_problem = defaultdict(list)
    for item in items:
        of_problem[item.problem].append(item.cues[:, first_slot:].unique())
    codes, problems = torch.cat([torch.cat(each).unique() for each in of_problem.values()]).unique(return_counts=True)
    problems[codes == 0] = 0
    return codes[problems.argsort(descending=True, stable=True)[:count]].long().sort().values


def _fit_scaler(scaler: Standardise, traces: Sequence[Tensor]) -> None:
    count = sum(map(len, traces))
    mean = sum(values.double().sum(0) for values in traces) / count
    variance = sum(((values.double() - mean) ** 2).sum(0) for values in traces) / count
    scaler.mean.copy_(torch.as_tensor(mean))
    scaler.scale.copy_(torch.as_tensor(variance).sqrt().clamp(min=_SMALLEST_SCALE))


def cross_fitted_estimates(
    config: HCCConfig, items: Sequence[TrainingItem], recipe: CutterRecipe, *, device: torch.device, seed: int
) -> dict[int, Judgement]:
    """Return a prediction for each item, keyed by index, from a cutter trained without that item's fold."""
    problems = shuffled({item.problem for item in items}, f"{seed} ")
    if len(problems) < recipe.folds:
        return {}
    found: dict[int, Judgement] = {}
    for fold in range(recipe.folds):
        left_out = set(problems[fold :: recipe.folds])
        training = [item for item in items if item.problem not in left_out]
        unseen = {index: item for index, item in enumerate(items) if item.problem in left_out}
        model = fit_cutter(config, training, recipe, device=device, seed=seed)
        estimates = model.estimate([each.states for each in unseen.values()], [each.cues for each in unseen.values()])
        found.update(zip(unseen, estimates, strict=True))
    return found
