"""`preference_pairs`: each trace's cut version as the chosen response, and its original as the rejected one."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Dataset, DatasetDict, Features, IterableDataset, IterableDatasetDict, List, Value
from datasets.utils import tqdm

from hcc_datasets.columns.batches import Batch, to_rows
from hcc_datasets.columns.cuts import Prediction
from hcc_datasets.columns.cutter import as_cutter
from hcc_datasets.corpus import cards
from hcc_datasets.corpus.folder import check_loadable
from hcc_datasets.corpus.pool import in_order
from hcc_datasets.corpus.shards import Worker
from hcc_datasets.digests import file_digest
from hcc_datasets.errors import HCCError
from hcc_datasets.layouts.chats import is_chat
from hcc_datasets.layouts.conversation import turns_before
from hcc_datasets.layouts.exchanges import Exchange
from hcc_datasets.layouts.layout import Layout
from hcc_datasets.rows import Row, batched, first_rows
from hcc_datasets.storage import atomically, write_text
from hcc_datasets.torchless import decisions
from hcc_datasets.traces.deletion import delete_spans, sentences_after, spans_of
from hcc_datasets.traces.delimiters import Parts, in_think_tags
from hcc_datasets.traces.endings import Endings
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.trace import Trace, read_parts

# A cut is certainly too early where the trace has concluded with less than this probability.
_CERTAINLY_EARLY = 0.02
_TURNS = List({"role": Value("string"), "content": Value("string")})
_COLUMNS = ("prompt", "chosen", "rejected")


def preference_pairs(dataset: Any, cutter: Any = None, *, num_proc: int | None = None, **options: Any) -> Any:
    """Return a dataset of `prompt`, `chosen` and `rejected` for trl's `DPOTrainer`. See `Pairer` for the options."""
    if isinstance(dataset, DatasetDict | IterableDatasetDict):
        made = {name: preference_pairs(split, cutter, num_proc=num_proc, **options) for name, split in dataset.items()}
        return type(dataset)(made)
    if not isinstance(dataset, Dataset | IterableDataset):
        raise HCCError(f"preference_pairs takes a Dataset or DatasetDict, and got a {type(dataset).__name__}.")
    dataset = dataset.with_format(None)
    sample = first_rows(dataset)
    pairer = Pairer(cutter, **options).fitted(sample)
    if not sample:
        return Dataset.from_dict(dict.fromkeys(_COLUMNS, ()), pairer.features)
    more = {"num_proc": num_proc, "desc": "Pairing"} if isinstance(dataset, Dataset) else {}
    size = len(next(batched(sample)))
    return dataset.map(
        pairer, batched=True, batch_size=size, remove_columns=list(sample[0]), features=pairer.features, **more
    )


class Pairer:
    """Makes the pairs of a batch of rows. A row gives none unless its cut is confident and removes enough.

    Args:
        cutter: An `HCCCutter`, or a Hub name, a folder or an `HCCModel` to build one from.
        min_confidence: The lowest `hcc_confidence` of a cut that gives a pair.
        min_removed: The smallest share of the reasoning's tokens that the cut must remove.
        too_early: Add a second pair in which the rejected trace stops before its answer is derived, so that a model
            does not learn that shorter is always better.
        conversational: Give chats and not plain texts. By default, chats if the source has chats or system prompts.
        options: Passed to `HCCCutter`, such as `risk` and `response_column`.
    """

    def __init__(
        self,
        cutter: Any = None,
        *,
        min_confidence: float = 0.9,
        min_removed: float = 0.1,
        too_early: bool = False,
        conversational: bool | None = None,
        **options: Any,
    ) -> None:
        if not (0 <= min_confidence <= 1 and 0 <= min_removed <= 1):
            raise HCCError("min_confidence and min_removed are shares from 0 to 1. For 10%, give 0.1.")
        self.cutter = as_cutter(cutter, options)
        self.min_confidence, self.min_removed, self.too_early = min_confidence, min_removed, too_early
        self.conversational = conversational

    def fitted(self, sample: Sequence[Row]) -> "Pairer":
        if self.conversational is None:
            layout = self.cutter.columns.detect(sample) if sample else None
            self.conversational = bool(layout and any(_needs_turns(layout, row) for row in sample))
        return self

    @property
    def features(self) -> Features:
        return Features(dict.fromkeys(_COLUMNS, _TURNS if self.conversational else Value("string")))

    def __call__(self, batch: Batch) -> dict[str, list[Any]]:
        pairs = list(self.pairs(to_rows(batch)))
        return {name: [pair[name] for pair in pairs] for name in _COLUMNS}

    def pairs(self, rows: Sequence[Row]) -> Iterator[dict[str, Any]]:
        layout = self.cutter.columns.detect(rows)
        exchanges = [layout.main(row, self.cutter.columns.trace_index) for row in rows]
        for row, exchange, (trace, prediction, cut) in zip(
            rows, exchanges, self.cutter.cut_each(rows, exchanges), strict=True
        ):
            if not (isinstance(trace, Trace) and prediction and cut.deleted):
                continue
            is_enough = cut.removed_tokens >= self.min_removed * prediction.token_counts.sum()
            if not is_enough or cut.confidence < self.min_confidence:
                continue
            early = _too_early(trace, prediction) if self.too_early else []
            prompt = turns_before(layout, row, exchange) if self.conversational else str(exchange.question)
            chosen = self._response(exchange, cut.deleted)
            for rejected in [(), early] if early else [()]:
                yield {"prompt": prompt, "chosen": chosen, "rejected": self._response(exchange, rejected)}

    def _response(self, exchange: Exchange, deleted: Sequence[Span]) -> Any:
        start = exchange.within.start if exchange.within else 0
        text = delete_spans(exchange.text, [span.shifted(-start) for span in deleted])
        if exchange.reply is not None and isinstance(parts := read_parts(text, reply=exchange.reply), Parts):
            text = in_think_tags(parts.block.of(text), parts.reply)
        return [{"role": "assistant", "content": text}] if self.conversational else text


def _needs_turns(layout: Layout, row: Row) -> bool:
    """Whether the row is a chat, or has a system prompt or a history that a plain prompt would lose."""
    main = layout.main(row)
    is_a_chat = main.is_turn or any(is_chat(row[column]) for column in layout.questions)
    return is_a_chat or (bool(main.text) and len(turns_before(layout, row, main)) > 1)


def _too_early(trace: Trace, prediction: Prediction) -> list[Span]:
    """Return what a cut deletes that ends halfway to the answer, or nothing if no such cut is certainly too early."""
    endings = Endings(trace, prediction.probabilities)
    unconcluded = int(np.searchsorted(decisions.concluded_by(endings.probabilities), _CERTAINLY_EARLY))
    mentions = endings.matches.reached.all(1)
    before = min(unconcluded, int(mentions.argmax()) if mentions.any() else unconcluded)
    whole = (
        index for index in range((before - 1) // 2, before) if index >= trace.earliest_cut and endings.is_whole(index)
    )
    last_kept = next(whole, None) if 0 < before < len(trace.sentences) else None
    return [] if last_kept is None else spans_of(trace, sentences_after(trace, last_kept))


def write_pairs(rows: Iterator[Row], pairer: Pairer, output: Path, say: Callable[[str], None]) -> None:
    check_loadable(output)
    batches = batched(rows)
    sample = next(batches)
    pairer = pairer.fitted(sample)
    say(f"Found {pairer.cutter.columns.detect(sample).describe(sample)}.")
    path, schema, counts = output / "train.parquet", pairer.features.arrow_schema, Counter[str]()
    tasks = ((batch,) for batch in chain([sample], batches))
    with atomically(path) as file, pq.ParquetWriter(file, schema) as writer:
        for read, pairs in tqdm(
            in_order(partial(_counted, pairer), tasks, Worker().processes_for(pairer.cutter)),
            desc="Pairing",
            unit="batch",
        ):
            counts.update(rows=read, pairs=len(pairs))
            writer.write_table(pa.Table.from_pylist(pairs, schema))
        if not counts["pairs"]:
            raise HCCError(
                f"None of the {counts['rows']:,} rows gives a pair. `hcc audit` shows why. If their cuts are small or "
                "unsure, lower --min-removed or --min-confidence."
            )
    # `load_dataset` keys its cache on the config, so that carries a digest of the pairs.
    entry = cards.config_entry("default", {"train": path.name}) | {"description": file_digest(path)}
    text = "Preference pairs made with hcc-datasets. Each chosen trace is cut where its answer is settled."
    write_text(output / "README.md", cards.card_text(text, configs=[entry], tags=cards.TAGS))
    say(f"Wrote {counts['pairs']:,} pairs from {counts['rows']:,} rows. Open them with load_dataset({str(output)!r}).")
    if pairer.conversational:
        say(
            "Check that your chat template keeps the reasoning of the last turn. Some drop it, which makes chosen and "
            "rejected the same text. With those, give --no-conversational."
        )


def _counted(pairer: Pairer, rows: Sequence[Row]) -> tuple[int, list[dict[str, Any]]]:
    return len(rows), list(pairer.pairs(rows))
