"""The published answer-first rate."""

from hcc_datasets.experiments.evaluation.metrics.modules import AnswerFirstRate

__all__ = ["AnswerFirstRate"]
