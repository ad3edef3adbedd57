"""`diagnose`: uncertainty and geometry, sentence by sentence."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from datasets import Features, List, Value
from datasets.utils import tqdm
from transformers import PreTrainedTokenizerBase

import hcc_datasets
from hcc_datasets.columns.batches import Batch, rank_in, to_rows, with_columns
from hcc_datasets.columns.loading import load_cutter
from hcc_datasets.columns.segmenter import segment, sentence_columns
from hcc_datasets.columns.workers import Hardware, settle_threads
from hcc_datasets.diagnostics.evaluator import Evaluator, Probe, Reading
from hcc_datasets.diagnostics.metrics import of_reading
from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.detection import Columns
from hcc_datasets.layouts.exchanges import Exchange
from hcc_datasets.model.backbone import backbone_identity, load_language_model, load_tokenizer, pinned
from hcc_datasets.model.configuration_hcc import HCCConfig
from hcc_datasets.model.windows import Tokens, tokenize
from hcc_datasets.rows import Row
from hcc_datasets.traces.answers.marked import last_box
from hcc_datasets.traces.delimiters import Parts
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.status import Status
from hcc_datasets.traces.trace import Trace, as_trace, in_groups

OF_TOKENS = ("nll", "entropy", "mismatch")
OF_ANSWER = ("answer_nll", "answer_entropy", "answer_nll_reduction", "nll_perturbation", "logprob_perturbation")
OF_STATES = ("displacement", "progress", "efficiency", "displacement_per_token", "progress_per_token", "curvature")
METRICS = OF_TOKENS + OF_ANSWER + OF_STATES
LEAD = "\n\n\\boxed{"
# A letter or digit in any script, such as the "S" of "So".
_WORDS = re.compile(r"[^\W_]")


class _Prepared(NamedTuple):
    tokens: Tokens
    """The part of the trace that fits in the context."""
    probe: Probe | None
    read: list[int]
    """The indices of the sentences that `tokens` covers."""
    counts: np.ndarray
    is_whole: bool


@dataclass(frozen=True)
class _Options:
    evaluator: str | None
    revision: str | None
    metrics: tuple[str, ...]
    max_tokens: int | None
    hardware: Hardware
    columns: Columns


class Diagnoser:
    """Adds one column for each diagnostic, with one value a sentence, for `ds.map(diagnose, batched=True)`.

    Args:
        evaluator: Any causal language model: a Hub name or a folder. By default SmolLM2-135M-Instruct.
        revision: Its branch, tag or commit.
        metrics: The columns to compute, with or without their `hcc_`. By default all.
        max_tokens: Read no further into a trace than this. By default, the evaluator's context length.
        device, dtype, token_budget, question_column, response_column, reasoning_column, trace_index: As for a cutter.
    """

    def __init__(
        self,
        evaluator: str | os.PathLike[str] | None = None,
        *,
        revision: str | None = None,
        metrics: str | Sequence[str] = METRICS,
        max_tokens: int | None = None,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype | None = None,
        token_budget: int | None = None,
        question_column: str | None = None,
        response_column: str | Sequence[str] | None = None,
        reasoning_column: str | None = None,
        trace_index: int | None = None,
    ) -> None:
        names = [name.removeprefix("hcc_") for name in ([metrics] if isinstance(metrics, str) else metrics)]
        if not names or set(names) - set(METRICS):
            raise HCCError(f"metrics must be some of {', '.join(METRICS)}, not {metrics!r}.")
        if max_tokens is not None and (not isinstance(max_tokens, int) or max_tokens < 1):
            raise HCCError(f"max_tokens must be a positive number of tokens, not {max_tokens!r}.")
        if not isinstance(evaluator, str | os.PathLike | None):
            raise HCCError(f"An evaluator is a Hub name or a folder, not a {type(evaluator).__name__}. Save it first.")
        self.options = _Options(
            evaluator=None if evaluator is None else os.path.expanduser(evaluator),
            revision=revision,
            metrics=tuple(name for name in METRICS if name in names),
            max_tokens=max_tokens,
            hardware=Hardware.of(device, dtype, token_budget),
            columns=Columns.of(question_column, response_column, reasoning_column, trace_index),
        )
        self._evaluator: Evaluator | None = None

    @property
    def features(self) -> Features:
        """The types of the added columns."""
        values = {f"hcc_{name}": List(Value("float32")) for name in self.options.metrics}
        counts = {"hcc_sentence_tokens": List(Value("int64")), "hcc_diagnose_status": Value("string")}
        return Features({**values, **segment.features, **counts})

    @cached_property
    def config(self) -> HCCConfig:
        """A config whose backbone fields hold the evaluator's name and commit."""
        name, revision = self.options.evaluator, self.options.revision
        return pinned(HCCConfig(backbone=name, backbone_revision=revision)) if name else load_cutter(None).config

    def __call__(self, batch: Batch, *indices_or_rank: object) -> Any:
        results = self.measure(to_rows(batch), rank_in(indices_or_rank))
        return with_columns(batch, {name: [each[name] for each in results] for name in self.features}, self.features)

    def measure(self, rows: Sequence[Row], rank: int | None = None) -> list[dict[str, Any]]:
        """Return the added columns as one dict per row."""
        parsed = list(map(_parse, self.options.columns.read(rows)))
        results = self._diagnose([trace for trace in parsed if isinstance(trace, Trace)], rank)
        progress = tqdm(parsed, desc="Diagnosing this batch", unit="row", delay=1, leave=False, smoothing=0)
        nothing = np.empty(0, np.int64)
        return [next(results) if isinstance(t, Trace) else self._columns([], nothing, {}, t.value) for t in progress]

    def _diagnose(self, traces: list[Trace], rank: int | None) -> Iterator[dict[str, Any]]:
        evaluator = self._evaluator_on(rank)
        score_tokens = any(name in OF_TOKENS for name in self.options.metrics)
        for group in in_groups(traces, token_budget=evaluator.token_budget // 4):
            prepared = [
                self._prepare(trace, min(evaluator.context, self.options.max_tokens or 2**31)) for trace in group
            ]
            some = [each for each in prepared if each.read]
            readings = iter(
                evaluator.read([p.tokens for p in some], [p.probe for p in some], score_tokens=score_tokens)
            )
            for trace, each in zip(group, prepared, strict=True):
                values = self._values(trace, each, next(readings)) if each.read else {}
                status = "past_context" if not each.is_whole else "ok" if trace.answer else Status.NO_ANSWER.value
                yield self._columns(trace.sentences, each.counts, values, status)

    def _prepare(self, trace: Trace, context: int) -> _Prepared:
        pieces = trace.pieces()
        kept = [index for index, piece in enumerate(pieces) if not _is_only_a_box(piece)]
        [tokens] = tokenize(self._tokenizer, [trace.question], [[pieces[index] for index in kept]])
        counts = np.zeros(len(pieces), np.int64)
        counts[kept] = tokens.counts
        lead, answer = (self._tokenizer.encode(text, add_special_tokens=False) for text in (LEAD, trace.answer))
        edges = tokens.edges[tokens.edges <= context - (len(lead) + len(answer) if answer else 0)]
        wants_probe = answer and any(name in OF_ANSWER for name in self.options.metrics)
        probe = Probe(np.array(lead + answer), len(lead)) if wants_probe else None
        fitting = Tokens(tokens.ids[: edges.max(initial=0)], edges)
        return _Prepared(fitting, probe, kept[: max(0, len(edges) - 1)], counts, len(edges) == len(tokens.edges))

    def _values(self, trace: Trace, prepared: _Prepared, reading: Reading) -> dict[str, np.ndarray]:
        if not reading.states.isfinite().all():
            raise HCCError("The evaluator gave NaN. Try dtype='float32'.")
        counts = torch.from_numpy(prepared.tokens.counts).to(reading.states.device)
        values = {}
        for name, found in of_reading(reading, counts, is_whole=prepared.is_whole).items():
            values[name] = np.full(len(trace.sentences), np.nan, np.float32)
            values[name][prepared.read] = found.cpu().numpy()
        return values

    def _columns(
        self, sentences: list[Span], counts: np.ndarray, values: dict[str, np.ndarray], status: str
    ) -> dict[str, Any]:
        missing = np.full(len(sentences), np.nan, np.float32)
        columns = {f"hcc_{name}": values.get(name, missing) for name in self.options.metrics}
        return {**columns, **sentence_columns(sentences), "hcc_sentence_tokens": counts, "hcc_diagnose_status": status}

    @cached_property
    def _tokenizer(self) -> PreTrainedTokenizerBase:
        return load_tokenizer(self.config)

    def _evaluator_on(self, rank: int | None) -> Evaluator:
        device, dtype = self.options.hardware.settle(rank)
        if self._evaluator is None or self._evaluator.device != device:
            model = load_language_model(self.config, dtype)
            self._evaluator = Evaluator(model, device, self.options.hardware.token_budget)
            if not self._evaluator.shares_prefixes and set(OF_ANSWER) & set(self.options.metrics):
                warnings.warn(
                    "This evaluator cannot reuse its cache across a trace's prefixes, so the answer columns are slow: "
                    "they take one pass a sentence. Leave them out with metrics=, or use a model with full attention.",
                    stacklevel=1,
                )
        return self._evaluator

    def __getstate__(self) -> dict[str, Any]:
        """Return the state that `map` hashes for its cache. Using the diagnoser does not alter it."""
        return {"version": hcc_datasets.__version__, "options": self.options, "model": backbone_identity(self.config)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        settle_threads()
        self.options, self._evaluator = state["options"], None


def _parse(exchange: Exchange) -> Trace | Status:
    """Parse a trace, even one that cannot be cut because it has no answer or only one sentence."""
    trace = exchange.read()
    if (
        isinstance(trace, Status)
        and (sentences := exchange.sentences())
        and isinstance(parts := exchange.parts(), Parts)
    ):
        return as_trace(exchange.question, str(exchange.response), sentences, parts)
    return trace


def _is_only_a_box(sentence: str) -> bool:
    box = last_box(sentence)
    return bool(box and not _WORDS.search(sentence[: box.span.start] + sentence[box.span.end :]))


diagnose = Diagnoser()
