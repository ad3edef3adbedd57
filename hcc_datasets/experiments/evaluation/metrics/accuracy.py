"""The share of responses that end on their gold answer."""

from hcc_datasets.experiments.evaluation.metrics.modules import Accuracy

__all__ = ["Accuracy"]
