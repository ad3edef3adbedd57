"""Fit the head with `transformers.Trainer`."""

import tempfile
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import Trainer, TrainingArguments, set_seed
from transformers.trainer_pt_utils import LengthGroupedSampler

from hcc_datasets.model import HCCConfig, HCCModel
from hcc_datasets.model.layers import Standardise
from hcc_datasets.training.examples import Example, collate
from hcc_datasets.training.recipes import Recipe

# A feature that hardly varies in training must not be blown up when it does vary later.
_SMALLEST_SCALE = 0.05
# States have a thousand features or so. At unit spread they would learn far faster than the rest of the head.
_STATE_SPREAD = 0.1
_FINE_TUNING = 0.2


class _LikeLengthTrainer(Trainer):
    def _get_train_sampler(self, train_dataset: Any = None) -> LengthGroupedSampler:
        examples: Any = self.train_dataset
        return LengthGroupedSampler(self.args.train_batch_size, lengths=[len(example.states) for example in examples])


def fit_head(
    start: HCCConfig | HCCModel, examples: Sequence[Example], recipe: Recipe, *, device: torch.device, seed: int
) -> HCCModel:
    set_seed(seed)
    model = start if isinstance(start, HCCModel) else _new_head(start, examples)
    with tempfile.TemporaryDirectory() as scratch:
        arguments = TrainingArguments(
            output_dir=scratch,
            num_train_epochs=recipe.epochs,
            per_device_train_batch_size=recipe.batch_size,
            learning_rate=recipe.learning_rate * (_FINE_TUNING if model is start else 1),
            weight_decay=recipe.weight_decay,
            warmup_steps=0.1,
            seed=seed,
            use_cpu=device.type == "cpu",
            dataloader_pin_memory=False,
            remove_unused_columns=False,
            logging_strategy="epoch",
            save_strategy="no",
            report_to="none",
        )
        # The head is far too small to gain from DataParallel, which Trainer starts wherever it sees several GPUs.
        arguments._n_gpu = min(arguments.n_gpu, 1)
        collator = partial(collate, replyless_share=recipe.replyless_share)
        _LikeLengthTrainer(model=model, args=arguments, data_collator=collator, train_dataset=examples).train()
    del model.config.use_cache  # Trainer sets it, and the head has no cache.
    return model.eval()


def _new_head(config: HCCConfig, examples: Sequence[Example]) -> HCCModel:
    model = HCCModel(config)
    _fit_scaler(model.state_scaler, [example.states for example in examples])
    model.state_scaler.scale /= _STATE_SPREAD
    if config.cues:
        _fit_scaler(model.cue_scaler, [example.cues for example in examples])
    return model


def _fit_scaler(scaler: Standardise, traces: Sequence[Tensor]) -> None:
    count = sum(map(len, traces))
    mean = sum(values.double().sum(0) for values in traces) / count
    variance = sum(((values.double() - mean) ** 2).sum(0) for values in traces) / count
    scaler.mean.copy_(torch.as_tensor(mean))
    scaler.scale.copy_(torch.as_tensor(variance).sqrt().clamp(min=_SMALLEST_SCALE))
