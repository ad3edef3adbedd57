"""Modules for the evaluate library, which opens them by their path."""

from pathlib import Path

from hcc_datasets.errors import HCCError

NAMES = ("accuracy", "answer_first_rate")


def metric_path(name: str) -> str:
    """For `evaluate.load`."""
    if name not in NAMES:
        raise HCCError(f"There is no metric {name!r}. Choose {' or '.join(NAMES)}.")
    return str(Path(__file__).with_name(f"{name}.py"))
