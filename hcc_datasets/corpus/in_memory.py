"""`clean_dataset`, which cuts the traces of a Hugging Face dataset without writing an output folder."""

import sys
import warnings
from functools import partial
from itertools import compress
from typing import Any, TypeVar

from datasets import Dataset, DatasetDict, Features, IterableDataset, IterableDatasetDict, are_progress_bars_disabled

from hcc_datasets.columns.measured_risk import measured_risks
from hcc_datasets.corpus.cleaner import Cleaner
from hcc_datasets.corpus.records import RECORD, is_kept, unmatched_corrections
from hcc_datasets.corpus.tally import Tally
from hcc_datasets.errors import HCCError
from hcc_datasets.rows import BATCH_BYTES, BATCH_ROWS, Row, first_rows, size_of

AnyDataset = TypeVar("AnyDataset", Dataset, DatasetDict, IterableDataset, IterableDatasetDict)
_SCRATCH = "hcc_scratch_record"


def clean_dataset(
    dataset: AnyDataset, cutter: Any = None, *, num_proc: int | None = None, **options: Any
) -> AnyDataset:
    """Return `dataset` with every trace, and every copy of one, cut in place. Columns, types and row order are kept.

    `cutter` and `options` are passed to `Cleaner`. A streaming dataset is cleaned as it is read.
    """
    return _clean(dataset, Cleaner(cutter, **options), num_proc)


def _clean(dataset: Any, cleaner: Cleaner, num_proc: int | None) -> Any:
    if isinstance(dataset, DatasetDict | IterableDatasetDict):
        return type(dataset)({name: _clean(split, cleaner, num_proc) for name, split in dataset.items()})
    if not isinstance(dataset, Dataset | IterableDataset):
        raise HCCError(
            f"clean_dataset takes a Dataset or DatasetDict, streaming or not, and got a {type(dataset).__name__}. "
            "Open it with datasets.load_dataset, or run `hcc clean` on its name."
        )
    plain = dataset.with_format(None)
    sample = first_rows(plain)
    if not sample:
        return dataset
    cleaner = cleaner.fitted(sample)
    _say(f"Found {cleaner.describe(sample)}.")
    for note in cleaner.warnings_about(sample):
        warnings.warn(note, stacklevel=3)
    rows = _rows_a_batch(plain, sample)
    wanted, drops = cleaner.record_column, cleaner.drops_rows
    if isinstance(dataset, Dataset) or drops:
        cleaner.record_column = wanted or _SCRATCH
    if isinstance(dataset, IterableDataset):
        cleaned = _map(plain, cleaner, batch_size=rows)
    else:
        cleaned = _map(plain, cleaner, batch_size=rows, num_proc=num_proc, with_rank=True, desc="Cleaning")
        tally = Tally.of(cleaned[cleaner.record_column])
        _say(tally.summary(measured_risks(cleaner.cutter)))
        for note in tally.warnings() + unmatched_corrections(
            cleaner.triage.corrections, cleaned[cleaner.record_column]
        ):
            warnings.warn(note, stacklevel=3)
    if drops and isinstance(dataset, IterableDataset):
        # In datasets 4.0, `filter` fails on a stream that was mapped as Arrow.
        kept = partial(_kept_rows, cleaner.record_column)
        cleaned = cleaned.map(kept, batched=True, batch_size=rows, features=cleaned.features)
    elif drops:
        cleaned = cleaned.filter(is_kept, input_columns=cleaner.record_column)
    if cleaner.record_column != wanted:
        cleaned = cleaned.remove_columns(_SCRATCH)
    if isinstance(dataset, IterableDataset):
        return cleaned.with_format(dataset._formatting and dataset._formatting.format_type)
    form = dataset.format
    shown = None if form["columns"] == dataset.column_names else form["columns"]
    return cleaned.with_format(form["type"], shown, form["output_all_columns"], **form["format_kwargs"])


def _kept_rows(record_column: Any, batch: dict[str, list[Any]]) -> dict[str, list[Any]]:
    return {name: list(compress(values, map(is_kept, batch[record_column]))) for name, values in batch.items()}


def _rows_a_batch(dataset: Any, sample: list[Row]) -> int:
    is_measurable = isinstance(dataset, Dataset)
    row_bytes = dataset.data.nbytes / dataset.data.num_rows if is_measurable else size_of(sample) / len(sample)
    return max(1, min(BATCH_ROWS, int(BATCH_BYTES / max(1, row_bytes))))


def _map(dataset: Any, cleaner: Cleaner, **options: Any) -> Any:
    if dataset.features is None:
        return dataset.map(cleaner, batched=True, **options)
    # Map over Arrow tables, so that columns without traces are passed through and cannot be changed by a conversion.
    features = Features({**dataset.features, **({cleaner.record_column: RECORD} if cleaner.record_column else {})})
    tables = dataset.with_format("arrow")
    return tables.map(cleaner, batched=True, features=features, **options).with_format(None)


def _say(line: str) -> None:
    if not are_progress_bars_disabled():
        print(line, file=sys.stderr)
