"""Names of models and sources for cards, reports and manifests, which must not show a user's folders."""

import os
from pathlib import Path, PureWindowsPath


def public_name(name: str | None) -> str | None:
    """Return the last part of a local path, so that the folders above it stay private. A Hub name is unchanged."""
    return Path(name).expanduser().resolve().name if name and os.path.exists(os.path.expanduser(name)) else name


def served_name(model: str) -> str:
    """Return the public name of a model on a server. Its disk cannot be checked, so paths are recognised by form."""
    is_path = model.startswith(("/", "~", ".")) or "\\" in model or model.count("/") > 1
    return PureWindowsPath(model).name if is_path else model
