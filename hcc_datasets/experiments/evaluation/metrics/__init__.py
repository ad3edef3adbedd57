"""Metrics for the `evaluate` library, which loads each one by its file path."""

from pathlib import Path

from hcc_datasets.errors import HCCError

NAMES = ("accuracy", "answer_first_rate", "overthinking")


def metric_path(name: str) -> str:
    """Return the path to pass to `evaluate.load` for the metric `name`."""
    if name not in NAMES:
        raise HCCError(f"There is no metric {name!r}. Choose from: {', '.join(NAMES)}.")
    return str(Path(__file__).with_name(f"{name}.py"))
