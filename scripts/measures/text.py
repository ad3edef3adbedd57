"""Time the text processing that needs no model."""

import json
import os
import subprocess
import sys
from functools import partial

from hcc_datasets.columns.loading import load_cutter
from hcc_datasets.model.backbone import load_tokenizer
from hcc_datasets.model.windows import tokenize
from hcc_datasets.traces.features import features_of
from hcc_datasets.traces.features.by_patterns import pattern_features
from hcc_datasets.traces.trace import Trace, parse_trace
from measures.timing import ROUNDS, pick_traces, seconds

STATISTIC = """
import json, sys, time
from datasets import Dataset
from hcc_datasets import AnswerFirst
ds = Dataset.from_list(json.load(sys.stdin))
start = time.perf_counter()
ds.map(AnswerFirst(statistic_only=True), batched=True)
print(json.dumps([time.perf_counter() - start, "torch" in sys.modules]))
"""


HOSTILE = [
    "$",
    "$ a. ",
    "$1 ",
    "{",
    "\\boxed{",
    "\\[ a. ",
    "\\begin{a} ",
    "`a ",
    ".",
    " ",
    "* ",
    "1",
    "answer: ",
    "is 1 ",
    "\u0301\u0316",
    "<a ",
    ", 'a",
]


def statistic_against_cutter(rows: list[dict], count: int) -> dict[str, float]:
    """Time the answer-first statistic against the cutter, in a fresh interpreter to check that it loads no torch."""
    from datasets import Dataset

    from hcc_datasets import hcc_cut

    pairs = [{"question": trace.question, "response": trace.response} for trace in pick_traces(rows, len(rows))]
    child = subprocess.run([sys.executable, "-c", STATISTIC], input=json.dumps(pairs), capture_output=True, text=True)
    elapsed, loads_torch = json.loads(child.stdout)
    Dataset.from_list(pairs[:1]).map(hcc_cut, batched=True)
    cutting = seconds(partial(Dataset.from_list(pairs[:count]).map, hcc_cut, batched=True))
    ours, cutter = len(pairs) / elapsed, len(pairs[:count]) / cutting
    return {"rows_per_second": round(ours), "times_the_cutter": round(ours / cutter), "loads_torch": loads_torch}


def text_growth() -> float:
    """Return the worst slowdown of parsing and text features when awkward text gets ten times as long.

    Linear time gives 10, and quadratic time gives 100.
    """
    names = load_cutter(None).config.cues

    def read(unit: str, repeats: int) -> None:
        trace = parse_trace("What is 1 times x?", f"One. {unit * repeats} two.</think>{unit * repeats} \\boxed{{1}}")
        assert isinstance(trace, Trace)
        pattern_features(trace)
        features_of(trace, names)

    def best(unit: str, repeats: int) -> float:
        return min(seconds(partial(read, unit, repeats)) for _ in range(5))

    return round(max(best(unit, 15_000) / best(unit, 1_500) for unit in HOSTILE), 1)


def text_alone(rows: list[dict]) -> dict[str, int]:
    """Measure each step's tokens per second on one core.

    Run this in a fresh process, before the tokenizer starts its threads.
    """
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    config, traces = load_cutter(None).config, pick_traces(rows, 300)
    encode = partial(tokenize, load_tokenizer(config), [t.question for t in traces], [t.pieces() for t in traces])
    count = sum(len(tokens.ids) for tokens in encode())
    steps = {
        "segmenting": lambda: [parse_trace(trace.question, trace.response) for trace in traces],
        "tokenising": encode,
        "cues": lambda: [features_of(trace, config.cues) for trace in traces],
    }
    return {name: round(count / min(seconds(step) for _ in range(ROUNDS))) for name, step in steps.items()}
