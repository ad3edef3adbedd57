"""Speed and memory of the cutter: python scripts/benchmark.py TRACES.jsonl

TRACES.jsonl holds real traces in `question` and `response`. Without it, only the backbone and the head are timed, with
random weights on random tokens, which needs neither a network nor the datasets library. A missed target exits with 1.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoModelForCausalLM, LlamaConfig, PreTrainedModel

from hcc_datasets.columns.loading import load_cutter
from hcc_datasets.model.backbone import Backbone, load_language_model, load_tokenizer
from hcc_datasets.model.devices import pick_device, pick_dtype
from hcc_datasets.model.windows import Tokens, tokenize
from hcc_datasets.traces.cues import all_cues
from hcc_datasets.traces.given import find_given
from hcc_datasets.traces.trace import Trace, parse_trace

LONGEST = 16_000
ROUNDS = 3
SCALE_ROWS = 2000
# Memory comes before any model is loaded here, since a child starts with its parent's peak.
PARTS = ("memory", "scale", "diagnose_memory", "diagnose", "speed", "clean", "afr", "text")
SMOLLM2_135M = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "max_position_embeddings": 8192,
}
STATISTIC = """
import json, sys, time
from datasets import Dataset
from hcc_datasets import AnswerFirst
ds = Dataset.from_list(json.load(sys.stdin))
start = time.perf_counter()
ds.map(AnswerFirst(statistic_only=True), batched=True)
print(json.dumps([time.perf_counter() - start, "torch" in sys.modules]))
"""
HOSTILE = ["$", "$ a. ", "$1 ", "{", "\\boxed{", "\\[ a. ", "\\begin{a} ", "`a ", ".", " ", "* ", "1", "answer: "]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter() - start


@torch.no_grad()
def stock_pass(model: PreTrainedModel, traces: list[Tokens]) -> None:
    """The baseline: all layers in fp32, no output layer, one whole trace at a time."""
    for tokens in traces:
        model(input_ids=torch.from_numpy(tokens.ids)[None].to(model.device), use_cache=False)


def race(stock: PreTrainedModel, ours: Callable[[slice], object], traces: list[Tokens]) -> dict[str, float]:
    """Both sides read the same traces, in turns, so that a slow minute hits both. The first trace warms them up."""
    stock_pass(stock, traces[:1])
    ours(slice(1))
    parts = [slice(1 + turn, None, ROUNDS) for turn in range(ROUNDS)]
    times = [(seconds(partial(stock_pass, stock, traces[part])), seconds(partial(ours, part))) for part in parts]
    stock_time, our_time = np.sum(times, axis=0)
    count = sum(len(tokens.ids) for tokens in traces[1:])
    return {
        "traces": len(traces) - 1,
        "tokens": count,
        "stock_tokens_per_second": round(count / stock_time),
        "tokens_per_second": round(count / our_time),
        "speedup": round(float(stock_time / our_time), 2),
    }


def pick_traces(rows: list[dict], count: int) -> list[Trace]:
    parsed = (parse_trace(row["question"], row["response"]) for row in rows if len(row["response"]) < LONGEST)
    usable = [trace for trace in parsed if isinstance(trace, Trace)]
    return random.Random(0).sample(usable, min(count, len(usable)))


def speed_on_traces(rows: list[dict], count: int) -> dict[str, float]:
    from datasets import Dataset

    from hcc_datasets import hcc_cut

    traces = pick_traces(rows, count + 1)
    config = hcc_cut.model.config
    tokens = tokenize(load_tokenizer(config), [t.question for t in traces], [t.pieces() for t in traces])
    stock = AutoModel.from_pretrained(config.backbone, revision=config.backbone_revision, dtype=torch.float32)
    ds = Dataset.from_list([{"question": trace.question, "response": trace.response} for trace in traces])
    return race(stock.to(pick_device()), lambda part: Dataset.from_dict(ds[part]).map(hcc_cut, batched=True), tokens)


def speed_on_random_weights(count: int) -> dict[str, float]:
    device, rng = pick_device(), np.random.default_rng(0)
    head = load_cutter(None).to(device)
    model = AutoModelForCausalLM.from_config(LlamaConfig(**SMOLLM2_135M), dtype=pick_dtype(device))
    backbone = Backbone(head.config, model, device)
    lengths = rng.integers(25, 200, count + 1) * 20
    traces = [Tokens(rng.integers(0, 49152, length), np.arange(60, length + 1, 20)) for length in lengths]

    def ours(part: slice) -> None:
        for states in backbone.states(traces[part]):
            head.cut_probabilities(states, torch.zeros(len(states), len(head.config.cues)))

    stock = AutoModel.from_config(LlamaConfig(**SMOLLM2_135M), dtype=torch.float32)
    return race(stock.eval().to(device), ours, traces)


def memory_of_one_batch(rows: list[dict]) -> dict[str, float]:
    """Run in a process of its own, whose peak includes the interpreter, the libraries and the data."""
    from datasets import Dataset

    from hcc_datasets import HCCCutter

    ds = Dataset.from_list([{"question": row["question"], "response": row["response"]} for row in rows])
    elapsed = seconds(lambda: ds.map(HCCCutter(device="cpu"), batched=True, batch_size=len(ds)))
    return {"rows": len(ds), "seconds": round(elapsed), "peak_gb": peak_gb()}


def peak_gb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return round(peak / 1e9, 3)


def time_clean(rows: Iterable[dict], **options: Any) -> float:
    """All of `hcc clean` after the loading of the model: the scan, the cuts, the shards and the card."""
    from hcc_datasets import hcc_cut
    from hcc_datasets.corpus.manifest import Options
    from hcc_datasets.corpus.run import Job, run
    from hcc_datasets.corpus.sources import find_source

    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source.jsonl")
        with source.open("w") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
        job = Job(find_source([str(source)]), Path(scratch, "output"), Options(**options), hcc_cut)
        return seconds(partial(run, job, lambda line: None))


def clean_against_cutter(rows: list[dict], count: int) -> dict[str, float]:
    from datasets import Dataset

    from hcc_datasets import hcc_cut

    rows = [{"question": trace.question, "response": trace.response} for trace in pick_traces(rows, count + 1)]
    time_clean(rows[:1])
    parts = [rows[1 + turn :: ROUNDS] for turn in range(ROUNDS)]
    times = [(seconds(partial(Dataset.from_list(part).map, hcc_cut, batched=True)), time_clean(part)) for part in parts]
    bare, whole = np.sum(times, axis=0)
    return {"traces": len(rows) - 1, "throughput_kept": round(float(bare / whole), 3)}


def clean_at_size(rows: list[dict], repeats: int) -> dict[str, float]:
    """Run in a process of its own. One row in a hundred is cut, so that the rest of the work shows."""
    pairs = [{"question": row["question"], "response": row["response"]} for row in rows]
    block = [{**pairs[index % len(pairs)], "cut": index % 100 == 0} for index in range(SCALE_ROWS)]
    time_clean(block[:1])
    elapsed = time_clean((row for _ in range(repeats) for row in block), only=["cut=true"])
    return {"rows": repeats * SCALE_ROWS, "seconds": round(elapsed, 1), "peak_gb": peak_gb()}


def statistic_against_cutter(rows: list[dict], count: int) -> dict[str, float]:
    """The statistic runs in a fresh interpreter, which must never load torch."""
    from datasets import Dataset

    from hcc_datasets import hcc_cut

    pairs = [{"question": trace.question, "response": trace.response} for trace in pick_traces(rows, len(rows))]
    child = subprocess.run([sys.executable, "-c", STATISTIC], input=json.dumps(pairs), capture_output=True, text=True)
    elapsed, loads_torch = json.loads(child.stdout)
    Dataset.from_list(pairs[:1]).map(hcc_cut, batched=True)
    cutting = seconds(partial(Dataset.from_list(pairs[:count]).map, hcc_cut, batched=True))
    ours, cutter = len(pairs) / elapsed, len(pairs[:count]) / cutting
    return {"rows_per_second": round(ours), "times_the_cutter": round(ours / cutter), "loads_torch": loads_torch}


def long_row(rows: list[dict], sentences: int) -> dict[str, list[str]]:
    """A batch of one trace, made of the first sentences of real ones."""
    texts = (piece for trace in pick_traces(rows, 50) for piece in ("\n", *trace.pieces()) if "boxed" not in piece)
    trace = parse_trace("What is the answer?", "".join(texts) + "</think>\\boxed{42}")
    assert isinstance(trace, Trace)
    return {"question": [trace.question], "response": ["".join(trace.pieces()[:sentences]) + "</think>\\boxed{42}"]}


@torch.no_grad()
def diagnose_against_plain(rows: list[dict]) -> dict[str, float]:
    """The plain way runs the same model, in the same precision, once for each prefix."""
    from hcc_datasets.columns.diagnoser import LEAD, OF_ANSWER, Diagnoser

    batch, ours, device = long_row(rows, 100), Diagnoser(metrics=OF_ANSWER), pick_device()
    model, tokenizer = load_language_model(ours.config, pick_dtype(device)).to(device), load_tokenizer(ours.config)
    trace = parse_trace(batch["question"][0], batch["response"][0])
    [tokens], probe = tokenize(tokenizer, [trace.question], [trace.pieces()]), tokenizer.encode(f"{LEAD}42")

    def after(edge: int) -> None:
        model(torch.tensor([[*tokens.ids[:edge], *probe]], device=device), logits_to_keep=3, use_cache=False)

    ours(batch)
    fast, one = (
        min(seconds(work) for _ in range(3)) for work in (partial(ours, batch), partial(after, len(tokens.ids)))
    )
    plain = sum(seconds(partial(after, edge)) for edge in tokens.edges)
    return {"tokens": len(tokens.ids), "speedup": round(plain / fast, 1), "passes": round(fast / one, 2)}


def memory_of_diagnose(rows: list[dict]) -> dict[str, float]:
    """Run in a process of its own. All columns, over the first 8,000 tokens of a longer trace."""
    from hcc_datasets import Diagnoser

    result = Diagnoser(device="cpu", max_tokens=8040)(long_row(rows, 1000))
    read = result["hcc_sentence_tokens"][0][~np.isnan(result["hcc_nll"][0])]
    return {"tokens": int(read.sum()), "peak_gb": peak_gb()}


def in_child(work: Callable[..., dict[str, float]], *arguments: object) -> dict[str, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        return child.submit(work, *arguments).result()


def text_growth() -> float:
    """The worst growth in time of parsing and cues when hostile text gets ten times as long. Quadratic would be 100."""

    def read(unit: str, repeats: int) -> None:
        trace = parse_trace("Q", f"One. {unit * repeats} two.</think>{unit * repeats} \\boxed{{1}}")
        assert isinstance(trace, Trace)
        all_cues(trace)
        find_given(trace)

    def best(unit: str, repeats: int) -> float:
        return min(seconds(partial(read, unit, repeats)) for _ in range(5))

    return round(max(best(unit, 15_000) / best(unit, 1_500) for unit in HOSTILE), 1)


def measure(part: str, rows: list[dict], arguments: argparse.Namespace) -> tuple[object, dict[str, bool]]:
    """One part's figures, and whether they meet its targets."""
    if part == "memory":
        found = in_child(memory_of_one_batch, random.Random(0).sample(rows, min(arguments.memory_rows, len(rows))))
        return found, {"peak_gb < 2": found["peak_gb"] < 2}
    if part == "scale":
        small, large = (in_child(clean_at_size, rows, repeats) for repeats in (1, 10))
        return [small, large], {
            "time grows <= 11 times": large["seconds"] <= 11 * small["seconds"],
            "memory grows < 10%": large["peak_gb"] < 1.1 * small["peak_gb"],
        }
    if part == "clean":
        found = clean_against_cutter(rows, 3 * arguments.speed_rows)
        return found, {"throughput_kept >= 0.9": found["throughput_kept"] >= 0.9}
    if part == "diagnose_memory":
        found = in_child(memory_of_diagnose, rows)
        return found, {"diagnose peak_gb < 3": found["peak_gb"] < 3}
    if part == "diagnose":
        found = diagnose_against_plain(rows)
        return found, {"diagnose >= 20 times": found["speedup"] >= 20, "diagnose <= 3 passes": found["passes"] <= 3}
    if part == "afr":
        found = statistic_against_cutter(rows, arguments.speed_rows)
        return found, {"afr >= 20 times, without torch": found["times_the_cutter"] >= 20 and not found["loads_torch"]}
    if part == "speed":
        found = speed_on_traces(rows, arguments.speed_rows) if rows else speed_on_random_weights(arguments.speed_rows)
        return found, {"speedup >= 4": found["speedup"] >= 4}
    growth = text_growth()
    return growth, {"text_growth <= 20": growth <= 20}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, nargs="?")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--speed-rows", type=int, default=24)
    parser.add_argument("--memory-rows", type=int, default=1000)
    arguments = parser.parse_args()
    rows = []
    if arguments.traces:
        with arguments.traces.open(encoding="utf-8-sig") as lines:
            rows = [json.loads(line) for line in lines if line.strip()]

    device = pick_device()
    report: dict = {"device": str(device), "dtype": str(pick_dtype(device)), "threads": torch.get_num_threads()}
    met: dict[str, bool] = {}
    for part in PARTS:
        if part in arguments.only and (rows or part in ("speed", "text")):
            report[part], targets = measure(part, rows, arguments)
            met |= targets
    print(json.dumps({**report, "targets": met}, indent=2))
    sys.exit(not all(met.values()))


if __name__ == "__main__":
    main()
