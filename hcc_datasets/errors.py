"""The error for input that the user has to mend."""

from importlib.util import find_spec


class HCCError(ValueError):
    """A source or an option that cannot be used. The message names the cause and the mend."""


def require(extra: str, *modules: str) -> None:
    """Name a missing extra before any work starts."""
    if missing := [module for module in modules if not find_spec(module)]:
        raise HCCError(
            f"This needs {' and '.join(missing)}. Install hcc-datasets with its `{extra}` extra: "
            f'pip install ".[{extra}]" in a clone.'
        )
