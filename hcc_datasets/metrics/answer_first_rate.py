"""The published answer-first rate."""

from hcc_datasets.metrics.modules import AnswerFirstRate

__all__ = ["AnswerFirstRate"]
