"""Measure the cutter's speed and memory: python scripts/benchmark.py TRACES.jsonl

TRACES.jsonl holds real traces in `question` and `response`. Without it, the models are timed with random weights on
random tokens, which needs neither a network nor the datasets library. Those models are the backbone (a language
model) and the head (the small network that chooses the cut). Exits with 1 if a target is missed.
"""

import argparse
import json
import random
import sys
from pathlib import Path

import torch
from measures import corpora, diagnostics, speed, text
from measures.timing import in_child

from hcc_datasets.model.devices import pick_device, pick_dtype

# Memory is measured first, before this process loads a model, because a child process inherits its parent's peak.
PARTS = (
    "memory",
    "scale",
    "diagnose_memory",
    "diagnose",
    "tokenising",
    "speed",
    "clean",
    "cores",
    "start_up",
    "afr",
    "text",
    "large",
)


def measure(part: str, rows: list[dict], arguments: argparse.Namespace) -> tuple[object, dict[str, bool]]:
    """Return one part's measurements, and whether each of its targets is met."""
    if part == "memory":
        found = in_child(
            speed.memory_of_one_batch, random.Random(0).sample(rows, min(arguments.memory_rows, len(rows)))
        )
        return found, {"peak_gb < 2": found["peak_gb"] < 2}
    if part == "scale":
        found = corpora.memory_by_size(rows, arguments.corpus_rows // 10)
        base, largest = found["base"], max(each["peak_gb"] for each in found.values())
        return found, {
            "time grows <= 11 times": found["more_rows"]["seconds"] <= 11 * base["seconds"],
            "memory grows < 10%": largest < 1.1 * base["peak_gb"],
            "a process takes < 1 GB": largest < 1,
        }
    if part == "clean":
        found = corpora.clean_against_cutter(rows)
        return found, {"throughput_kept >= 0.9": found["throughput_kept"] >= 0.9}
    if part == "cores":
        found = corpora.use_of_cores(rows, arguments.corpus_rows)
        return found, {"share of the cores' gain >= 0.9": found["share_of_that"] >= 0.9}
    if part == "start_up":
        found = corpora.start_up()
        return found, {"start-up <= half of the imports": found["share_of_imports"] <= 0.5}
    if part == "large":
        return corpora.killed_and_resumed(rows, arguments.large_rows), {}
    if part == "diagnose_memory":
        found = in_child(diagnostics.memory_of_diagnose, rows)
        return found, {"diagnose peak_gb < 3": found["peak_gb"] < 3}
    if part == "diagnose":
        found = diagnostics.diagnose_against_plain(rows)
        return found, {"diagnose >= 20 times": found["speedup"] >= 20, "diagnose <= 3 passes": found["passes"] <= 3}
    if part == "tokenising":
        found = in_child(speed.against_tokenising, rows)
        return found, {"times_tokenising <= 3": found["times_tokenising"] <= 3}
    if part == "afr":
        found = text.statistic_against_cutter(rows, 4 * arguments.speed_rows)
        return found, {"afr >= 20 times, without torch": found["times_the_cutter"] >= 20 and not found["loads_torch"]}
    if part == "speed":
        count, share = arguments.speed_rows, 0.6 if pick_device().type == "cpu" else 0.4
        shapes = (
            {"shipped": speed.speed_on_traces(rows, count)}
            if rows
            else {shape: speed.speed_on_random_weights(shape, count) for shape in speed.SHAPES}
        )
        first = next(iter(shapes.values()))
        return shapes, {
            "speedup >= 10": first["speedup"] >= 10,
            f"share_of_peak >= {share}": first["share_of_peak"] >= share,
        }
    growth = text.text_growth()
    alone = in_child(text.text_alone, rows) if rows else {}
    return {"growth": growth, **alone}, {"text growth <= 20": growth <= 20}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, nargs="?", help="A JSON Lines file of real traces.")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=PARTS,
        default=PARTS[:-1],
        help="Run only these measurements. `large` runs only when it is named.",
    )
    parser.add_argument("--speed-rows", type=int, default=24, help="How many traces to time.")
    parser.add_argument(
        "--memory-rows", type=int, default=1000, help="How many rows go in the batch whose memory is measured."
    )
    parser.add_argument("--corpus-rows", type=int, default=8000, help="How many rows `cores` and `scale` clean.")
    parser.add_argument("--large-rows", type=int, default=100_000, help="How many rows `large` cleans.")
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
