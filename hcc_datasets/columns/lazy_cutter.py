"""A cutter's settings and weights. The shipped cutter's are read without torch, until its `HCCModel` is asked for."""

import hashlib
import json
import os
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from hcc_datasets.columns.workers import settle_threads
from hcc_datasets.storage import write_bytes, write_json

if TYPE_CHECKING:
    from hcc_datasets.model import HCCModel

SHIPPED = Path(__file__).parent.parent / "shipped"
PRESETS = {"fast": SHIPPED}
CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"


class LazyCutter:
    def __init__(self, source: str | None = None, revision: str | None = None, model: "HCCModel | None" = None) -> None:
        self.source, self.revision, self._model = source, revision, model
        self._disk_digest: str | None = None

    @property
    def model(self) -> "HCCModel":
        if self._model is None:
            from hcc_datasets.columns.loading import digest, load_cutter

            settle_threads()
            model = load_cutter(self.source, self.revision)
            self._check_unchanged(digest(model))
            self._model = model
        return self._model

    @property
    def config(self) -> Any:
        return _shipped().config if self._is_shipped_as_it_is else self.model.config

    def arrays(self) -> dict[str, np.ndarray]:
        if self._is_shipped_as_it_is:
            return _shipped().arrays
        weights = {name: tensor.detach().cpu() for name, tensor in self.model.state_dict().items()}
        return {name: (each.float() if each.is_floating_point() else each).numpy() for name, each in weights.items()}

    def packed(self) -> tuple[str, bytes]:
        if self._is_shipped_as_it_is:
            return _shipped().settings, _shipped().weights
        from hcc_datasets.columns.loading import pack

        return pack(self.model)

    def digest(self) -> str:
        """Return a hash of the head's weights, settings and calibration, and of the language model's commit."""
        if self._is_shipped_as_it_is:
            self._check_unchanged(_shipped().digest)
            return _shipped().digest
        from hcc_datasets.columns.loading import digest

        return digest(self.model)

    def save(self, folder: Path) -> None:
        """Write the weights and the config, which is all that `HCCCutter` needs."""
        settings, weights = self.packed()
        if not (folder / WEIGHTS).is_file() or (folder / WEIGHTS).read_bytes() != weights:
            write_bytes(folder / WEIGHTS, weights)
        write_json(folder / CONFIG, {"model_type": "hcc", **json.loads(settings)})

    @property
    def _is_shipped_as_it_is(self) -> bool:
        """Once the model has been handed out, it may have been changed."""
        return self._model is None and self.source in (None, *PRESETS)

    def _check_unchanged(self, found: str) -> None:
        if self._disk_digest not in (None, found):
            raise OSError(f"The cutter {self.source!r} has changed since it was opened. Make a new HCCCutter.")
        self._disk_digest = found

    def __getstate__(self) -> dict[str, Any]:
        """A head that was created or changed in memory cannot be loaded again, so its weights go along."""
        found = self.digest()
        packed = None if found == self._disk_digest else self.packed()
        return {"source": self.source, "revision": self.revision, "digest": found, "packed": packed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.source, self.revision, self._model = state["source"], state["revision"], None
        self._disk_digest = None if state["packed"] else state["digest"]
        if state["packed"]:
            from hcc_datasets.columns.loading import unpack

            settle_threads()
            self._model = unpack(*state["packed"])


def locate(source: str | os.PathLike[str]) -> str:
    """Return a name that `load_cutter` resolves the same way from any working directory.

    Only a plain string can name a preset: "fast" is the shipped cutter, and `Path("fast")` is a folder.
    """
    path = os.path.expanduser(source)
    is_folder = source not in PRESETS and (os.path.exists(path) or path in PRESETS)
    return os.path.abspath(path) if is_folder else path


def digest_of_cutter(settings: str, weights: bytes, backbone: str) -> str:
    return hashlib.sha256(f"{settings}{backbone}".encode() + weights).hexdigest()


@cache
def _shipped() -> SimpleNamespace:
    """The shipped files are stored as `LazyCutter.save` writes them, so they need no model to give its digest."""
    fields, weights = json.loads((SHIPPED / CONFIG).read_bytes()), (SHIPPED / WEIGHTS).read_bytes()
    del fields["model_type"]
    settings, slots = json.dumps(fields, sort_keys=True), sum(name.startswith("word_") for name in fields["cues"])
    return SimpleNamespace(
        config=SimpleNamespace(**fields, adapted_groups=[], reads_states=False, word_slots=slots),
        settings=settings,
        weights=weights,
        arrays=safetensors.numpy.load(weights),
        digest=digest_of_cutter(settings, weights, f"{fields['backbone']}@{fields['backbone_revision']}"),
    )
