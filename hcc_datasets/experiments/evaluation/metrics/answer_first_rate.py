"""The answer-first rate of Lee et al.: how often the answer appears in the first fifth of the reasoning."""

from hcc_datasets.experiments.evaluation.metrics.modules import AnswerFirstRate

__all__ = ["AnswerFirstRate"]
