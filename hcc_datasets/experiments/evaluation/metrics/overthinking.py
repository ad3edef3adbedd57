"""The share of reasoning tokens that follow the conclusion."""

from hcc_datasets.experiments.evaluation.metrics.modules import Overthinking

__all__ = ["Overthinking"]
