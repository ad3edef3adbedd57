"""Names of models and sources for cards, reports and manifests, which must not show a user's folders."""

import os
from pathlib import Path, PureWindowsPath


def public_name(name: str | None) -> str | None:
    """A Hub name as it is, and a local one without the folders above it."""
    return Path(name).expanduser().resolve().name if name and os.path.exists(os.path.expanduser(name)) else name


def served_name(model: str) -> str:
    """The same for a model on a server, whose disk cannot be looked at: a path is told by its spelling."""
    is_path = model.startswith(("/", "~", ".")) or "\\" in model or model.count("/") > 1
    return PureWindowsPath(model).name if is_path else model
