"""The record of what happened to each row.

`given` refers to a given answer, one that a trace states without derivation. `answer_first` is the published substring
rule: the answer's string occurs in the first fifth of the reasoning.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from datasets import Features, List, Value

from hcc_datasets.labelling.corrections import BY_CUTTER, Correction
from hcc_datasets.traces.spans import Span
from hcc_datasets.traces.status import Status

Record = dict[str, Any]

_SPANS = List({"start": Value("int64"), "end": Value("int64")})
RECORD = Features(
    {
        "status": Value("string"),
        "fit": Value("string"),
        "confidence": Value("float64"),
        "risk_groups": List(Value("string")),
        "tokens": Value("int64"),
        "removed_tokens": Value("int64"),
        "past_calibration": Value("bool"),
        "answer_first": Value("bool"),
        "given": Value("bool"),
        "multiple_choice": Value("bool"),
        "traces": List(
            {
                "path": Value("string"),
                "status": Value("string"),
                "confidence": Value("float64"),
                "decided_by": Value("string"),
                "label": Value("string"),
                "deleted": _SPANS,
                "cut_probs": List(Value("float32")),
                "afr_position": Value("float64"),
                "given": _SPANS,
            }
        ),
        "copies": List({"path": Value("string"), "deleted": _SPANS}),
    }
)
STORED_RECORD = Features({"row": Value("int64"), **RECORD}).arrow_schema


def stored_spans(spans: Iterable[Span]) -> list[dict[str, int]]:
    return [span._asdict() for span in spans]


def upgraded(record: Record) -> Record:
    """Return a record in the current format, with defaults for the fields that older formats lack."""
    traces = [
        {
            "afr_position": math.nan,
            "given": [],
            "decided_by": BY_CUTTER * bool(trace["cut_probs"]),
            "label": "",
            **trace,
        }
        for trace in record["traces"]
    ]
    added = {"answer_first": False, "given": False, "multiple_choice": False, "risk_groups": [], "fit": ""}
    return {**added, **record, "traces": traces}


def is_kept(record: Record) -> bool:
    return bool(record["status"] != Status.DROPPED.value)


def unmatched_corrections(corrections: Mapping[str, Correction], records: Iterable[Record]) -> list[str]:
    """Return a warning if some labels were used for no row."""
    if not corrections:
        return []
    unused = corrections.keys() - {trace["label"] for record in records for trace in record["traces"]}
    places = [correction.where for key, correction in corrections.items() if key in unused]
    note = (
        f"{len(unused):,} of the {len(corrections):,} corrections match no row that may be cut "
        f"({', '.join(places[:10])}{', ...' * (len(places) > 10)}). A label is matched by its reasoning, which must be "
        "the uncut text."
    )
    return [note] * bool(unused)
