"""`--editor-share`: find the traces that the cutter is least sure of, and have a large model decide those."""

import json
import math
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from datasets.utils import tqdm

from hcc_datasets.columns.cuts import OpenEnded
from hcc_datasets.columns.prediction import expected_loss
from hcc_datasets.corpus.cleaner import Cleaner
from hcc_datasets.corpus.manifest import Settings
from hcc_datasets.corpus.pool import in_order
from hcc_datasets.corpus.shards import Worker
from hcc_datasets.digests import file_digest
from hcc_datasets.labelling.corrections import BY_EDITOR, Correction, correction_of, key_of
from hcc_datasets.labelling.editor import UNLABELLED, Editor, prompt_tokens
from hcc_datasets.labelling.journal import SAMPLES
from hcc_datasets.labelling.labels import EDITOR_FOLDER, LABELS, LabelledTrace, labels_in
from hcc_datasets.layouts.arrow import table_rows
from hcc_datasets.layouts.examples import Example
from hcc_datasets.layouts.selection import is_programming
from hcc_datasets.outputs import RUN
from hcc_datasets.sources.reading import Corpus
from hcc_datasets.storage import atomically
from hcc_datasets.traces.trace import Trace

DEFAULT_SHARE = 0.3


class Doubt(NamedTuple):
    loss: float
    """The tokens that the cutter is expected to get wrong. Infinite for a trace that it passes over."""
    key: str
    split: str
    row: int
    prompt_tokens: int


def least_sure(corpus: Corpus, cleaner: Cleaner, settings: Settings, worker: Worker) -> tuple[list[Doubt], int]:
    """Run the cutter over the corpus. Return the traces to send, and the number that they were chosen from."""
    batches = ((table, split, start) for split in corpus.sizes for start, table in corpus.tables(split))
    work = partial(_doubts, _reading_everything(cleaner), settings.editor_passed_over, cleaner.triage.programming)
    doubts: dict[str, Doubt] = {}
    with tqdm(desc="Finding the unsure rows", total=sum(corpus.sizes.values()), unit="row", smoothing=0) as bar:
        for rows, found in in_order(work, batches, worker.processes_for(cleaner.cutter)):
            bar.update(rows)
            for doubt in found:
                doubts.setdefault(doubt.key, doubt)
    ranked = sorted(doubts.values(), reverse=True)
    passed_over = sum(math.isinf(doubt.loss) for doubt in ranked)
    count = math.ceil(round((settings.editor_share or 0) * (len(ranked) - passed_over), 6))
    return ranked[: passed_over + count], len(ranked)


def ask_editor(
    editor: Editor, doubts: Sequence[Doubt], corpus: Corpus, cleaner: Cleaner, output: Path
) -> tuple[dict[str, Correction], dict[str, Any]]:
    """Return the editor's cuts, and its summary. Its labels are kept in `output`, so none is paid for twice."""
    examples = map(Example.of, _traces_of(doubts, corpus, cleaner))
    summary = editor.label(examples, output, may_fail=True, total=len(doubts), queue="unsure")
    rows = (row for row in labels_in(output / LABELS) if isinstance(row, LabelledTrace))
    corrections = (correction_of(row.trace, row.last_kept, BY_EDITOR) for row in rows)
    return {correction.key: correction for correction in corrections}, summary


def has_failed_requests(output: Path) -> bool:
    path = output / EDITOR_FOLDER / "summary.json"
    return path.exists() and bool({"failed", UNLABELLED} & json.loads(path.read_bytes())["rows"].keys())


def has_answers(output: Path) -> bool:
    path = output / EDITOR_FOLDER / SAMPLES
    return path.exists() and path.stat().st_size > 0


def copy_answers(earlier: Path, output: Path) -> None:
    for name in (RUN, SAMPLES):
        with (earlier / EDITOR_FOLDER / name).open("rb") as old, atomically(output / EDITOR_FOLDER / name) as new:
            shutil.copyfileobj(old, new)


def labels_digest(output: Path) -> str | None:
    path = output / EDITOR_FOLDER / LABELS
    return file_digest(path) if path.exists() else None


def _reading_everything(cleaner: Cleaner) -> Cleaner:
    """Return a copy that does not set programs aside."""
    other = copy(cleaner)
    other.triage = replace(cleaner.triage, programming=True)
    return other


def _doubts(
    cleaner: Cleaner, with_passed_over: bool, cuts_programs: bool, table: pa.Table, split: str, start: int
) -> tuple[int, list[Doubt]]:
    rows = table_rows(table)
    layout = cleaner.layout_of(rows)
    too_long = ((number, row) for number, row in enumerate(rows, start) if not cleaner.fits_uncut(layout, row))
    found = [
        (number, row, each, each.trace)
        for number, row in too_long
        if not cleaner.drops_for_answer_first(traces := cleaner.triage.find(layout, row))
        for each in traces
        if isinstance(each.trace, Trace) and each.trace is each.original and not each.correction
    ]
    doubts = []
    for (number, row, each, trace), prediction in zip(found, cleaner.cutter.predict(t for *_, t in found), strict=True):
        is_passed_over = isinstance(prediction, OpenEnded) or (not cuts_programs and is_programming(row, trace))
        if with_passed_over or not is_passed_over:
            loss = math.inf if is_passed_over else expected_loss(prediction, cleaner.cut(each, prediction), trace)
            doubts.append(Doubt(loss, key_of(trace), split, number, prompt_tokens(trace)))
    return len(rows), doubts


def _traces_of(doubts: Sequence[Doubt], corpus: Corpus, cleaner: Cleaner) -> Iterator[Trace]:
    wanted = defaultdict(set)
    for doubt in doubts:
        wanted[doubt.split, doubt.row].add(doubt.key)
    for split in corpus.sizes:
        for start, table in corpus.tables(split):
            for index in (index for index in range(len(table)) if (split, start + index) in wanted):
                [row] = table_rows(table.slice(index, 1))
                parsed = (exchange.read() for exchange in cleaner.layout_of([row]).exchanges(row))
                traces = {key_of(trace): trace for trace in reversed(list(parsed)) if isinstance(trace, Trace)}
                yield from (traces[key] for key in sorted(wanted[split, start + index]))
