"""The two modules of `model/` that need no torch, imported without `model/__init__.py`.

Importing `hcc_datasets.model` registers the model with transformers, which takes seconds. `hcc clean` and its worker
processes need neither that nor torch. The modules stay in `model/`, because saved cutters carry copies of them.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

# This makes the module a second package over the same folder.
__path__ = [str(Path(__file__).with_name("model"))]
__all__ = ["card", "decisions"]

if TYPE_CHECKING:
    from hcc_datasets.model import card
    from hcc_datasets.model import decision as decisions
else:
    card, decisions = import_module(f"{__name__}.card"), import_module(f"{__name__}.decision")
