"""The share of responses whose final answer matches the gold answer."""

from hcc_datasets.experiments.evaluation.metrics.modules import Accuracy

__all__ = ["Accuracy"]
