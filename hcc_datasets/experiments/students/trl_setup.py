"""Code shared by SFT and GRPO: build trl's settings from a recipe, and resume training after an interruption."""

import gc
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import torch
from transformers import TrainingArguments

from hcc_datasets.errors import HCCError
from hcc_datasets.experiments.students.checkpoints import (
    TRAINING,
    checkpoints,
    finished_training,
    training_questions,
    weights_digest,
)
from hcc_datasets.experiments.students.student import Student
from hcc_datasets.model.devices import DTYPES, pick_device, pick_dtype
from hcc_datasets.names import public_name
from hcc_datasets.outputs import QUESTIONS, claim
from hcc_datasets.storage import write_json, write_lines

Arguments = TypeVar("Arguments", bound=TrainingArguments)


def trainer_arguments(kind: type[Arguments], settings: Mapping[str, Any], output: Path, seed: int) -> Arguments:
    """Return trl's config for a recipe's settings.

    `effective_batch_size` is our own setting. It sets gradient accumulation so that the batch has that size on any
    number of devices.
    """
    # YAML reads a number such as 1e-5 as text, because it has no dot.
    chosen = {k: float(v) if re.fullmatch(r"\d+(\.\d*)?[eE]-?\d+", str(v)) else v for k, v in settings.items()}
    _check_names(kind, chosen)
    effective = chosen.pop("effective_batch_size", None)
    chosen.pop("dtype", None)
    device = pick_device()
    defaults: dict[str, Any] = {
        "use_cpu": device.type == "cpu",
        "bf16": pick_dtype(device) == torch.bfloat16,
        "gradient_checkpointing": device.type == "cuda",
        "dataloader_pin_memory": device.type == "cuda",
        "per_device_train_batch_size": 1,
        "save_steps": 100,
        "report_to": "none",
    }
    try:
        wanted = {**defaults, **chosen, "output_dir": str(output), "seed": seed}
        if effective:
            here = TrainingArguments(str(output), use_cpu=wanted["use_cpu"], report_to="none")
            at_once = wanted["per_device_train_batch_size"] * max(1, here.n_gpu) * here.world_size
            if effective % at_once:
                raise ValueError(
                    f"effective_batch_size {effective} must be a multiple of {at_once}, "
                    "the number of examples that run at once on all devices"
                )
            wanted["gradient_accumulation_steps"] = effective // at_once
        return kind(**wanted)
    except (TypeError, ValueError) as error:
        raise HCCError(f"The recipe's training settings are not valid: {error}") from None


def check_recipe(recipe: Mapping[str, Any]) -> None:
    """Refuse unknown or missing training settings before the experiment starts."""
    from trl import GRPOConfig, SFTConfig

    for kind, stage in ((SFTConfig, "sft"), (GRPOConfig, "grpo")):
        if stage == "sft" or recipe["grpo_problems"]:
            _check_names(kind, recipe[stage])


def _check_names(kind: type[TrainingArguments], settings: Mapping[str, Any]) -> None:
    known = {field.name for field in fields(kind)}
    # Refuse model_init_kwargs too: we pass trl a loaded model, so it would be ignored.
    if unknown := settings.keys() - (known - {"model_init_kwargs"}) - {"effective_batch_size", "dtype"}:
        raise HCCError(
            f"{kind.__name__} has no setting {', '.join(sorted(map(str, unknown)))} here. Remove it from the recipe."
        )
    if settings.get("dtype", "float32") not in DTYPES:
        raise HCCError(f"dtype must be one of {', '.join(DTYPES)}, not {settings['dtype']!r}.")
    if "max_completion_length" in known - settings.keys():
        raise HCCError("trl's default limit of 512 tokens would cut most traces off. Set grpo.max_completion_length.")


def begin(
    command: str, student: Student, settings: Mapping[str, Any], output: Path, **run: object
) -> dict[str, Any] | None:
    """Record the run's settings in `output`, or check that they match. Return its report if it has already finished."""
    named = {"student": public_name(student.name), "weights": student.folder and weights_digest(student.folder)}
    claim(output, command, {**named, "settings": settings, **run})
    return finished_training(output)


def load(student: Student, settings: Mapping[str, Any]) -> Any:
    """Load the student, in fp32 by default: at these learning rates, bf16 weights round most updates away."""
    return student.load(DTYPES[settings.get("dtype", "float32")])


def free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def train(trainer: Any, student: Student, output: Path, questions: Iterable[str]) -> None:
    """Train, resuming from the last checkpoint if there is one, and save the model.

    The questions from this and any earlier training are saved beside it, so that `hcc eval` can warn about benchmark
    problems that the model was trained on.
    """
    if trainer.is_world_process_zero():
        earlier = training_questions(student.folder)
        write_lines(output / QUESTIONS, ({"question": text} for text in dict.fromkeys([*earlier, *questions])))
    trainer.train(resume_from_checkpoint=next(map(str, reversed(checkpoints(output))), None))
    trainer.model.config.use_cache = True
    if trainer.is_fsdp_enabled:
        # With a sharded state, which is FSDP2's default, `save_model` silently writes nothing.
        trainer.accelerator.state.fsdp_plugin.set_state_dict_type("FULL_STATE_DICT")
    trainer.save_model(str(output))
    if trainer.is_world_process_zero() and not any(output.glob("*.safetensors")):
        raise HCCError(f"Training ended, but the trainer saved no weights. Its last checkpoint is in {output}.")


def finish(trainer: Any, output: Path, report: dict[str, Any]) -> dict[str, Any]:
    """Write the training report, which marks the run as finished, and return it."""
    if trainer.is_world_process_zero():
        write_json(output / TRAINING, {"hcc_format_version": 1, **report, "steps": trainer.state.global_step})
    trainer.accelerator.wait_for_everyone()
    return finished_training(output) or {}
