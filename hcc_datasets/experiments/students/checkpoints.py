"""Read the files that `hcc sft` and `hcc grpo` leave in a model's folder."""

import hashlib
import json
from pathlib import Path
from typing import Any

from hcc_datasets.outputs import QUESTIONS

TRAINING = "training.json"
_SAMPLED_BYTES = 2**22


def checkpoints(output: Path) -> list[Path]:
    """Return the complete checkpoints, oldest first. The trainer's state file, written last, marks them."""
    whole = (path.parent for path in output.glob("checkpoint-*/trainer_state.json"))
    return sorted(whole, key=lambda path: int(path.name.rpartition("-")[2]))


def finished_training(folder: Path | None) -> dict[str, Any] | None:
    """Return the report of the training run in `folder`, or None if no run has finished there."""
    return json.loads((folder / TRAINING).read_bytes()) if folder and (folder / TRAINING).is_file() else None


def training_questions(folder: Path | None) -> list[str]:
    """Return the training questions saved with a model or its checkpoint, or an empty list if there are none."""
    path = folder and (folder.parent if folder.name.startswith("checkpoint-") else folder) / QUESTIONS
    return [json.loads(line)["question"] for line in path.read_bytes().splitlines()] if path and path.is_file() else []


def weights_digest(folder: Path) -> str:
    """Return a digest of the last 4 MiB of each weights file, which is enough to tell training runs apart."""
    found = hashlib.sha256()
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _SAMPLED_BYTES))
            found.update(file.read())
    return found.hexdigest()[:16]
