"""Find the sentences of a reasoning trace that hurt a student, and delete those and nothing else."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hcc_datasets.errors import HCCError

if TYPE_CHECKING:
    from hcc_datasets.columns.answer_first import AnswerFirst, afr
    from hcc_datasets.columns.cutter import HCCCutter, cut, hcc_cut
    from hcc_datasets.columns.diagnoser import Diagnoser, diagnose
    from hcc_datasets.columns.reward import ContinuationPenalty, continuation_penalty
    from hcc_datasets.columns.segmenter import Segmenter, segment
    from hcc_datasets.columns.single import CutResult
    from hcc_datasets.corpus.cleaner import Cleaner
    from hcc_datasets.corpus.in_memory import clean_dataset
    from hcc_datasets.corpus.pairs import preference_pairs
    from hcc_datasets.corpus.rates import answer_first_rate
    from hcc_datasets.diagnostics.statistics import corpus_statistics
    from hcc_datasets.experiments.evaluation.metrics import metric_path
    from hcc_datasets.grading.grader import Grader
    from hcc_datasets.model import HCCConfig, HCCModel
    from hcc_datasets.report.viewer import view

__version__ = "0.4.0"
__all__ = [
    "AnswerFirst",
    "Cleaner",
    "ContinuationPenalty",
    "CutResult",
    "Diagnoser",
    "Grader",
    "HCCConfig",
    "HCCCutter",
    "HCCError",
    "HCCModel",
    "Segmenter",
    "afr",
    "answer_first_rate",
    "clean_dataset",
    "continuation_penalty",
    "corpus_statistics",
    "cut",
    "diagnose",
    "hcc_cut",
    "metric_path",
    "preference_pairs",
    "segment",
    "view",
]

# Imported on first use, so that the text-only functions never load torch.
_HOMES = {
    "cut": "columns.cutter",
    "CutResult": "columns.single",
    "ContinuationPenalty": "columns.reward",
    "continuation_penalty": "columns.reward",
    "preference_pairs": "corpus.pairs",
    "HCCConfig": "model",
    "HCCModel": "model",
    "HCCCutter": "columns.cutter",
    "hcc_cut": "columns.cutter",
    "Segmenter": "columns.segmenter",
    "segment": "columns.segmenter",
    "AnswerFirst": "columns.answer_first",
    "afr": "columns.answer_first",
    "answer_first_rate": "corpus.rates",
    "Grader": "grading.grader",
    "Diagnoser": "columns.diagnoser",
    "diagnose": "columns.diagnoser",
    "corpus_statistics": "diagnostics.statistics",
    "view": "report.viewer",
    "metric_path": "experiments.evaluation.metrics",
    "Cleaner": "corpus.cleaner",
    "clean_dataset": "corpus.in_memory",
}


# After any of these is imported, `AutoModel` loads a cutter without `trust_remote_code`.
_REGISTER_THE_MODEL = ("hcc_cut", "HCCCutter", "Cleaner", "clean_dataset", "view")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name in _REGISTER_THE_MODEL:
        import_module(f"{__name__}.model")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
