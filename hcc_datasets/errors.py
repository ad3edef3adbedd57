"""The error for bad input or options, and the check for missing optional dependencies."""

from importlib.util import find_spec


class HCCError(ValueError):
    """A source or an option that cannot be used. The message names the cause and how to fix it."""


def require(extra: str, *modules: str) -> None:
    """Raise an error that says which extra to install if any of `modules` is missing."""
    if missing := [module for module in modules if not find_spec(module)]:
        raise HCCError(
            f"This needs {' and '.join(missing)}. Install hcc-datasets with its `{extra}` extra: "
            f'pip install ".[{extra}]" in a clone.'
        )
