"""`hcc_cut`: delete what follows each trace's conclusion.

A cutter is a head (a small trained network) that reads text features and, in some cutters, the hidden states of a
backbone (a frozen language model).
"""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby, tee
from typing import TYPE_CHECKING, Any

import numpy as np
from datasets import Features
from datasets.utils import tqdm

import hcc_datasets
from hcc_datasets.columns.batches import Batch, rank_in, to_rows, with_columns
from hcc_datasets.columns.cuts import FEATURES, Choice, Cut, OpenEnded, Prediction, to_columns
from hcc_datasets.columns.lazy_cutter import LazyCutter, locate
from hcc_datasets.columns.prediction import after_given_answer, choose_at_risk, choose_most_likely
from hcc_datasets.columns.runners import NumpyRunner, Runner, runs_in_numpy
from hcc_datasets.columns.single import as_rows, result_of
from hcc_datasets.columns.workers import Hardware
from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.detection import Columns
from hcc_datasets.layouts.exchanges import Exchange
from hcc_datasets.layouts.selection import is_programming, replies_with_a_program
from hcc_datasets.rows import Row
from hcc_datasets.torchless import decisions
from hcc_datasets.traces.delimiters import Parts
from hcc_datasets.traces.endings import Endings
from hcc_datasets.traces.first_check import end_of_first_check
from hcc_datasets.traces.risk_groups import risk_group
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.status import Status
from hcc_datasets.traces.trace import Trace

if TYPE_CHECKING:
    import torch

    from hcc_datasets.model import HCCModel


@dataclass(frozen=True)
class CutOptions:
    risk: float | None
    keep_check: bool
    programming: bool
    decision: str | None
    hardware: Hardware
    columns: Columns

    def __post_init__(self) -> None:
        if self.risk is not None and (not isinstance(self.risk, int | float) or not 0 < self.risk < 1):
            raise HCCError(f"risk is a share of traces, above 0 and below 1, not {self.risk!r}. For 5%, give 0.05.")
        if self.decision not in (None, *decisions.DECISIONS):
            raise HCCError(f"decision must be {' or '.join(map(repr, decisions.DECISIONS))}, not {self.decision!r}.")


class HCCCutter:
    """Adds the `hcc_*` columns of a cut, for `ds.map(cutter, batched=True)`.

    Args:
        model: A Hub name, a folder or an `HCCModel`. By default the cutter that ships in the package, which
            is also called "fast".
        risk: The share of traces that may be cut too early, in each group of traces. By default 0.03.
        keep_check: Keep the first check after the conclusion too.
        programming: Cut programming tasks too. No risk has been measured for them.
        decision: "risk" keeps to the risk setting. "most_likely" is the paper's rule: it takes the most probable cut
            and does not limit the risk. By default the cutter's own setting, or "risk" if `risk` is given.
        revision: The branch, tag or commit of a cutter on the Hub.
        device: A cutter without a backbone, such as the shipped one, runs on the CPU by default. One with a backbone
            takes CUDA, else MPS, else the CPU. With `with_rank=True`, workers take the GPUs in turn.
        dtype: The backbone's precision. By default bfloat16 where the device has it, else float32.
        token_budget: The most tokens that the backbone reads at once, which is what bounds memory.
        text_workers: The number of processes that compute text features while the device works. By default one per
            spare core, or none if the device is the CPU.
        question_column, response_column, reasoning_column: Override what is detected. A response column may hold
            text, lists of texts or chats. A reasoning column holds bare reasoning, and the response is then its reply.
        trace_index: Which of a column's traces to describe. By default a chat's last, or a list's first.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | HCCModel | None = None,
        *,
        risk: float | None = None,
        keep_check: bool = False,
        programming: bool = False,
        decision: str | None = None,
        revision: str | None = None,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype | None = None,
        token_budget: int | None = None,
        text_workers: int | None = None,
        question_column: str | None = None,
        response_column: str | Sequence[str] | None = None,
        reasoning_column: str | None = None,
        trace_index: int | None = None,
    ) -> None:
        if risk is not None and decision == "most_likely":
            raise HCCError("decision='most_likely' takes no account of risk. Leave one of the two out.")
        self.options = CutOptions(
            risk=risk,
            keep_check=keep_check,
            programming=programming,
            decision=decision or (None if risk is None else "risk"),
            hardware=Hardware.of(device, dtype, token_budget),
            columns=Columns.of(question_column, response_column, reasoning_column, trace_index),
        )
        if text_workers is not None and (not isinstance(text_workers, int) or text_workers < 0):
            raise HCCError(f"text_workers must be a number of processes, 0 or more, not {text_workers!r}.")
        self._text_workers = text_workers
        if isinstance(model, str | os.PathLike):
            self.stored = LazyCutter(locate(model), revision)
        elif model is None or getattr(getattr(model, "config", None), "model_type", None) == "hcc":
            self.stored = LazyCutter(model=model)
        else:
            raise HCCError(f"model must be a Hub name, a folder or an HCCModel, not a {type(model).__name__}.")
        if model is not None or risk is not None:
            # Check now, so that a wrong name or risk fails on the caller's own line and not later inside `map`.
            self._check_risk()

    @property
    def model(self) -> HCCModel:
        """The head, loaded on first use."""
        return self.stored.model

    @property
    def config(self) -> Any:
        return self.stored.config

    @property
    def runs_in_numpy(self) -> bool:
        return runs_in_numpy(self.config, self.options.hardware)

    @property
    def risk(self) -> float:
        return self.options.risk or decisions.default_risk((self.config.calibration or {}).get("curve", ()))

    @property
    def decision(self) -> str:
        return self.options.decision or self.config.decision

    @property
    def columns(self) -> Columns:
        return self.options.columns

    @property
    def programming(self) -> bool:
        return self.options.programming

    @property
    def features(self) -> Features:
        """The types of the added columns, which a streaming `map` cannot infer."""
        return FEATURES.copy()

    @property
    def is_adapted(self) -> bool:
        """Whether it was adapted to other labels and kept its thresholds, so that its risk is not measured."""
        return "adapted" in (self.config.calibration or {})

    @property
    def longest_calibrated(self) -> float:
        """The length in characters of the longest calibration trace. The risk is not measured for longer ones."""
        return (self.config.calibration or {}).get("longest_characters", math.inf)

    def __call__(self, batch: Batch, *indices_or_rank: object, rank: int | None = None) -> Any:
        rows = to_rows(batch)
        found = self.cut_each(rows, self.columns.read(rows), rank_in([*indices_or_rank, rank]))
        return with_columns(batch, to_columns([cut for _, _, cut in found]), FEATURES)

    def cut(self, question: Any = None, response: Any = None, *, messages: Any = None) -> Any:
        """Cut one trace and return a `CutResult`, or cut a list of traces and return a list of those.

        Give a question and a response, or a chat, or a row with columns. Lists of these, and a DataFrame, work too.
        """
        rows, is_several = as_rows(question if messages is None else messages, response)
        is_own_row = response is None and not any(list(row) == ["messages"] for row in rows)
        columns = self.columns if is_own_row else Columns(trace_index=self.columns.trace_index)
        exchanges = [each for _, alike in groupby(rows, list) for each in columns.read(list(alike))]
        found = zip(rows, exchanges, self.cut_each(rows, exchanges), strict=True)
        results = [result_of(row, exchange, trace, cut) for row, exchange, (trace, _, cut) in found]
        return results if is_several else results[0]

    def cut_each(
        self, rows: Sequence[Row], exchanges: Sequence[Exchange], rank: int | None = None
    ) -> Iterator[tuple[Trace | Status, Prediction | None, Cut]]:
        # Parse lazily, so that the sentences of a large batch are never all in memory at once.
        parsed, ahead = tee(map(self._parse, rows, exchanges))
        predicted = self.predict((trace for trace in ahead if isinstance(trace, Trace)), rank)
        progress = tqdm(exchanges, desc="Cutting this batch", unit="row", delay=1, leave=False, smoothing=0)
        for exchange, trace in zip(progress, parsed, strict=True):
            if isinstance(trace, Status):
                yield trace, None, Cut.left_alone(trace, exchange.response)
                continue
            cut = self.decide(trace, prediction := next(predicted))
            if cut.deleted and trace.length > self.longest_calibrated:
                warnings.warn(
                    "Some traces are longer than any that this cutter was calibrated on "
                    f"({self.longest_calibrated:,} characters). They are cut, but the risk is not measured for them.",
                    stacklevel=1,
                )
            yield trace, prediction, cut

    def recut(self, batch: Batch) -> Any:
        """Cut a batch again at this cutter's risk, reusing the `hcc_cut_probs` that the same model stored earlier."""
        rows, cuts = to_rows(batch), []
        for row, exchange in zip(rows, self.columns.read(rows), strict=True):
            if "hcc_cut_probs" not in row:
                raise HCCError(
                    "There is no column 'hcc_cut_probs' to recut from. Run ds.map(cutter, batched=True) first."
                )
            trace, stored = self._parse(row, exchange), row["hcc_cut_probs"]
            if row.get("hcc_status") == Status.OPEN_ENDED.value:
                trace = Status.OPEN_ENDED
            if isinstance(trace, Status):
                cuts.append(Cut.left_alone(trace, exchange.response))
                continue
            # An earlier pass stores nothing for a row that it passed through, such as a program.
            if not len(stored):
                cuts.append(self.decide(trace, next(self.predict([trace]))))
                continue
            if len(stored) != len(trace.sentences):
                raise HCCError(
                    f"A row has {len(trace.sentences)} sentences and {len(stored)} hcc_cut_probs, so its text or the "
                    "package has changed since they were computed. Run ds.map(cutter, batched=True) again."
                )
            cuts.append(self.decide(trace, self.recall(trace, stored)))
        return with_columns(batch, to_columns(cuts), FEATURES)

    def predict(self, traces: Iterable[Trace], rank: int | None = None) -> Iterator[Prediction]:
        """Yield a prediction for each trace. The model does not run until the first one is requested."""
        most_open_ended = decisions.open_ended_above(self.config.calibration or {})
        for trace, probabilities, open_ended, token_counts in self._runner.run(traces, rank):
            if not np.isfinite(probabilities).all():
                raise HCCError("The cutter's model produced NaN. Try dtype='float32', or download it again.")
            is_open_ended = open_ended > most_open_ended and not replies_with_a_program(trace)
            yield (OpenEnded if is_open_ended else Prediction)(after_given_answer(trace, probabilities), token_counts)

    def recall(self, trace: Trace, probabilities: Sequence[float]) -> Prediction:
        """Return a prediction built from stored probabilities, without running the model."""
        return Prediction(np.asarray(probabilities, dtype=np.float32), self._runner.count_tokens(trace))

    def count_tokens(self, text: str) -> int:
        whole = Span(0, len(text))
        return int(self._runner.count_tokens(Trace("", text, [whole], Parts(whole, "", False), "", range(0))).sum())

    def decide(self, trace: Trace, prediction: Prediction, *, risk: float | None = None) -> Cut:
        return Cut.of(self.choose(trace, prediction, risk=risk), trace, prediction)

    def choose(self, trace: Trace, prediction: Prediction, *, risk: float | None = None) -> Choice:
        """Pick the last sentence to keep, using the threshold of the trace's group and ending on a whole thought."""
        self._check_risk(risk)
        calibration = self.config.calibration or {}
        if isinstance(prediction, OpenEnded):
            return Choice(Status.OPEN_ENDED)
        endings, group = Endings(trace, prediction.probabilities), ""
        if self.decision == "most_likely" and not risk:
            last_kept = choose_most_likely(endings)
        else:
            risk, group = risk or self.risk, risk_group(endings) if "groups" in calibration else ""
            if (chosen := choose_at_risk(endings, calibration, risk, group)) is None:
                return Choice(Status.RISK_UNMEASURED, risk_group=group)
            last_kept = chosen
        if self.options.keep_check:
            last_kept = endings.settle(end_of_first_check(trace, last_kept))
        return Choice(last_kept, float(decisions.concluded_by(endings.probabilities)[last_kept]), group)

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Publish the cutter with its card. The options are those of `HCCModel.push_to_hub`."""
        return self.model.push_to_hub(repo_id, **options)

    def _parse(self, row: Row, exchange: Exchange) -> Trace | Status:
        trace = exchange.parse()
        skip = isinstance(trace, Trace) and not self.options.programming and is_programming(row, trace)
        return Status.PROGRAMMING if skip else trace

    def _check_risk(self, risk: float | None = None) -> None:
        config = self.config
        if self.decision == "most_likely" and not risk:
            return
        if not config.calibration:
            raise HCCError(
                "This cutter is not calibrated, so it cannot keep to a risk. Make one with `hcc train`, or pass "
                "decision='most_likely'."
            )
        curve, risk = config.calibration["curve"], risk or self.risk
        if risk < decisions.lowest_risk(curve):
            raise HCCError(
                f"This cutter has too few labelled traces ({len(curve)}) to support risk={risk}. Give a risk of "
                f"{math.ceil(decisions.lowest_risk(curve) * 1e4) / 1e4} or more, or calibrate on more traces with `hcc "
                "train`."
            )
        decisions.check_rule_is_known(config.calibration)

    @cached_property
    def _runner(self) -> Runner:
        if self.runs_in_numpy:
            return NumpyRunner(self.stored, self._text_workers)
        from hcc_datasets.columns.torch_runner import TorchRunner

        return TorchRunner(self.model, self.options.hardware, self._text_workers)

    def __getstate__(self) -> dict[str, Any]:
        """Return the state that `map` hashes for its cache and sends to workers. Using the cutter does not alter it."""
        state = {"options": self.options, "stored": self.stored, "_text_workers": self._text_workers}
        return {**state, "version": hcc_datasets.__version__}


hcc_cut = HCCCutter()


def cut(question: Any = None, response: Any = None, *, messages: Any = None) -> Any:
    """Cut one trace with the shipped cutter, as `cut(question, response)` or `cut(messages)`. See `HCCCutter.cut`."""
    return hcc_cut.cut(question, response, messages=messages)


@lru_cache(maxsize=2)
def cutter_of(model: HCCModel, **options: Any) -> HCCCutter:
    """For `HCCModel.cut`, so that a backbone is not loaded again on every call."""
    return HCCCutter(model, **options)


def as_cutter(cutter: Any, options: Mapping[str, Any]) -> HCCCutter:
    """Return `cutter` if it is an `HCCCutter`, or else build one from it and `options`."""
    if not isinstance(cutter, HCCCutter):
        return HCCCutter(cutter, **options) if options or cutter is not None else hcc_cut
    if options:
        raise HCCError(f"Give {' and '.join(options)} to the HCCCutter itself, or pass its model in its place.")
    return cutter
