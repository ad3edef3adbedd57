"""Measure the speed and memory of `diagnose`."""

from functools import partial

import numpy as np
import torch

from hcc_datasets.model.backbone import load_language_model, load_tokenizer
from hcc_datasets.model.devices import pick_device, pick_dtype
from hcc_datasets.model.windows import tokenize
from hcc_datasets.traces.trace import Trace, parse_trace
from measures.timing import peak_gb, pick_traces, seconds


def long_row(rows: list[dict], sentences: int) -> dict[str, list[str]]:
    """Return a batch of one long trace, made by joining sentences from real traces."""
    texts = (piece for trace in pick_traces(rows, 50) for piece in ("\n", *trace.pieces()) if "boxed" not in piece)
    trace = parse_trace("What is the answer?", "".join(texts) + "</think>\\boxed{42}")
    assert isinstance(trace, Trace)
    return {"question": [trace.question], "response": ["".join(trace.pieces()[:sentences]) + "</think>\\boxed{42}"]}


@torch.no_grad()
def diagnose_against_plain(rows: list[dict]) -> dict[str, float]:
    """Time `diagnose` against running the same model, in the same precision, once for each prefix of the trace."""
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
    """Measure the peak memory of computing all columns for 8,000 tokens of a trace. Run this in a fresh process."""
    from hcc_datasets import Diagnoser

    result = Diagnoser(device="cpu", max_tokens=8040)(long_row(rows, 1000))
    read = result["hcc_sentence_tokens"][0][~np.isnan(result["hcc_nll"][0])]
    return {"tokens": int(read.sum()), "peak_gb": peak_gb()}
