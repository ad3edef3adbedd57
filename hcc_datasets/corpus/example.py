"""Pick one row that was cut, to show before and after on the corpus's card."""

from collections.abc import Sequence
from itertools import islice

from hcc_datasets.corpus.cleaner import Cleaner
from hcc_datasets.corpus.shard_files import Shard
from hcc_datasets.layouts.arrow import table_rows
from hcc_datasets.sources.reading import Corpus
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.trace import Trace

_ROWS_TO_CHOOSE_FROM = 200
# The most characters of each part that a card shows.
_SHOWN = 400


def find_example(shards: Sequence[Shard], corpus: Corpus, cleaner: Cleaner) -> dict[str, str] | None:
    """Of the first rows that were cut, take the one with the median share removed, so that it is typical."""
    records = ((shard.split, record) for shard in shards for record in shard.records() if record["status"] == "cut")
    found = sorted(
        islice(records, _ROWS_TO_CHOOSE_FROM), key=lambda each: each[1]["removed_tokens"] / max(1, each[1]["tokens"])
    )
    if not found:
        return None
    split, record = found[len(found) // 2]
    number = record["row"]
    tables = corpus.tables(split, lambda rows: number in rows)
    [row] = next(table_rows(table.slice(number - start, 1)) for start, table in tables if number < start + len(table))
    pairs = zip(cleaner.layout_of([row]).exchanges(row), record["traces"], strict=False)
    for exchange, stored in pairs:
        if stored["status"] == "cut" and isinstance(trace := exchange.read(), Trace):
            spans = [Span(**span) for span in stored["deleted"]]
            longest = max(spans, key=lambda span: span.end - span.start)
            kept = trace.response[trace.sentences[0].start : longest.start]
            return {
                "row": f"{split} {number}",
                "question": _shortened(trace.question),
                "kept": kept if len(kept) <= _SHOWN else f"[...] {kept[-_SHOWN:]}",
                "removed": _shortened(longest.of(trace.response).strip()),
                "reply": _shortened(trace.reply),
            }
    return None


def _shortened(text: str) -> str:
    return (
        text
        if len(text) <= _SHOWN
        else f"{text[: _SHOWN // 2]} [... {len(text) - _SHOWN:,} characters ...] {text[-_SHOWN // 2 :]}"
    )
