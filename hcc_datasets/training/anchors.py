"""The anchors: traces on which an adapted cutter is held to what it predicted before. They need no labels."""

import json
import random

from hcc_datasets.resources import read_resource
from hcc_datasets.traces.trace import Trace, parse_trace

_LONG_ONES = 48
_MOST_BORROWED = 16


def anchor_traces() -> tuple[list[Trace], list[Trace]]:
    """Return the written traces that ship with the package, and long ones that are pieced together from them."""
    rows = [json.loads(line) for line in read_resource("model_card/written-traces.jsonl").splitlines()]
    concluding, rng = [row for row in rows if row["cut_end"] > 0 and row["group"] != "open"], random.Random(0)
    long = [{**row, "response": _lengthened(row, concluding, rng)} for row in rng.sample(concluding, _LONG_ONES)]
    return _parsed(rows), _parsed(long)


def _parsed(rows: list[dict]) -> list[Trace]:
    return [trace for row in rows if isinstance(trace := parse_trace(row["question"], row["response"]), Trace)]


def _lengthened(row: dict, others: list[dict], rng: random.Random) -> str:
    """Put other traces' work before the row's derivation, and mix their checks with its own after it."""

    def parts(each: dict) -> tuple[str, str]:
        reasoning = each["response"].partition("</think>")[0]
        return reasoning[: each["cut_end"]].removeprefix("<think>").strip(), reasoning[each["cut_end"] :].strip()

    derivation, checks = parts(row)
    before, after = (rng.sample(others, rng.randint(2, _MOST_BORROWED)) for _ in range(2))
    pieces = [*(parts(each)[0] for each in before), derivation]
    pieces += [checks if rng.random() < 0.3 else rng.choice(parts(each)) for each in after]
    return "<think>\n" + "\n\n".join(pieces) + "\n</think>" + row["response"].partition("</think>")[2]
