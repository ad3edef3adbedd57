"""Speed and memory of the cutter: python scripts/benchmark.py TRACES.jsonl

TRACES.jsonl holds real traces in `question` and `response`. Without it, only the backbone and the head are timed, with
random weights on random tokens, which needs neither a network nor the datasets library. A missed target exits with 1.
"""

import argparse
import json
import random
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoModelForCausalLM, LlamaConfig, PreTrainedModel

from hcc_datasets.columns.loading import load_cutter
from hcc_datasets.model.backbone import Backbone, load_tokenizer
from hcc_datasets.model.devices import pick_device, pick_dtype
from hcc_datasets.model.windows import Tokens, tokenize
from hcc_datasets.traces.cues import all_cues
from hcc_datasets.traces.trace import Trace, parse_trace

LONGEST = 16_000
ROUNDS = 3
SMOLLM2_135M = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "max_position_embeddings": 8192,
}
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


def speed_on_traces(rows: list[dict], count: int) -> dict[str, float]:
    from datasets import Dataset

    from hcc_datasets import hcc_cut

    parsed = (parse_trace(row["question"], row["response"]) for row in rows if len(row["response"]) < LONGEST)
    usable = [trace for trace in parsed if isinstance(trace, Trace)]
    traces = random.Random(0).sample(usable, min(count + 1, len(usable)))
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
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"rows": len(ds), "seconds": round(elapsed), "peak_gb": round(peak / 1e9, 2)}


def text_growth() -> float:
    """The worst growth in time of parsing and cues when hostile text gets ten times as long. Quadratic would be 100."""

    def read(unit: str, repeats: int) -> None:
        trace = parse_trace("Q", f"One. {unit * repeats} two.</think>{unit * repeats} \\boxed{{1}}")
        assert isinstance(trace, Trace)
        all_cues(trace)

    def best(unit: str, repeats: int) -> float:
        return min(seconds(partial(read, unit, repeats)) for _ in range(5))

    return round(max(best(unit, 15_000) / best(unit, 1_500) for unit in HOSTILE), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, nargs="?")
    parser.add_argument("--speed-rows", type=int, default=24)
    parser.add_argument("--memory-rows", type=int, default=1000, help="0 leaves the memory test out")
    arguments = parser.parse_args()

    device = pick_device()
    report: dict = {"device": str(device), "dtype": str(pick_dtype(device)), "threads": torch.get_num_threads()}
    report["text_growth"] = text_growth()
    if arguments.traces:
        with arguments.traces.open(encoding="utf-8-sig") as lines:
            rows = [json.loads(line) for line in lines if line.strip()]
        if arguments.memory_rows:
            # Before any model is loaded here, since a child starts with its parent's peak.
            with ProcessPoolExecutor(1, get_context("spawn")) as child:
                batch = random.Random(0).sample(rows, min(arguments.memory_rows, len(rows)))
                report["memory"] = child.submit(memory_of_one_batch, batch).result()
        report["speed"] = speed_on_traces(rows, arguments.speed_rows)
    else:
        report["speed"] = speed_on_random_weights(arguments.speed_rows)

    met = {"speedup >= 4": report["speed"]["speedup"] >= 4, "text_growth <= 20": report["text_growth"] <= 20}
    if "memory" in report:
        met["peak_gb < 2"] = report["memory"]["peak_gb"] < 2
    print(json.dumps({**report, "targets": met}, indent=2))
    sys.exit(not all(met.values()))


if __name__ == "__main__":
    main()
