"""Time the cutter against tokenising and a full language-model pass, and a backbone against the device's peak."""

import os
from collections.abc import Callable
from copy import copy
from functools import partial

import numpy as np
import torch
from transformers import AutoModel, AutoModelForCausalLM, LlamaConfig, PreTrainedModel, Qwen2Config

from hcc_datasets.model import HCCConfig, HCCModel
from hcc_datasets.model.backbone import Backbone, load_tokenizer
from hcc_datasets.model.devices import pick_device, pick_dtype
from hcc_datasets.model.windows import Tokens, plan_windows, tokenize
from hcc_datasets.training.recipes import RECIPES
from measures.timing import ROUNDS, long_rows, peak_gb, pick_traces, seconds

SHAPES = {
    "SmolLM2-135M": LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        max_position_embeddings=8192,
    ),
    "Qwen2.5-0.5B": Qwen2Config(
        vocab_size=151936,
        hidden_size=896,
        intermediate_size=4864,
        num_hidden_layers=24,
        num_attention_heads=14,
        num_key_value_heads=2,
    ),
}


@torch.no_grad()
def stock_pass(model: PreTrainedModel, traces: list[Tokens]) -> None:
    """Run the baseline: all layers in fp32, without the output layer, on one whole trace at a time."""
    for tokens in traces:
        model(input_ids=torch.from_numpy(tokens.ids)[None].to(model.device), use_cache=False)


def race(stock: PreTrainedModel, ours: Callable[[slice], object], traces: list[Tokens]) -> dict[str, float]:
    """Time the baseline and our code on the same traces. The first trace is a warm-up.

    They take turns, so that a busy spell on the machine slows both.
    """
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


def flops(backbone: Backbone, traces: list[Tokens]) -> float:
    """Count the FLOPs of the layers' matrix products and causal attention, with window overlaps but no padding."""
    model = backbone.model
    weights = sum(p.numel() for p in model.parameters()) - model.get_input_embeddings().weight.numel()
    attention = model.config.num_hidden_layers * model.config.hidden_size
    windows = plan_windows(traces, size=backbone.window, overlap=backbone.config.window_overlap)
    return sum(2.0 * window.length * (weights + attention * window.length) for window in windows)


def against_peak(backbone: Backbone, traces: list[Tokens]) -> dict[str, float]:
    """Compare the backbone's FLOPs per second with the device's peak, taking the best round of each.

    The peak is the fastest product of square matrices in the backbone's precision.
    """
    sizes = (1024, 2048, 4096) if backbone.device.type == "cpu" else (4096, 8192, 16384)
    squares = [torch.randn(size, size, dtype=backbone.model.dtype, device=backbone.device) for size in sizes]
    peaks, ours = [], []
    for _ in range(ROUNDS):
        for square in squares:
            repeats = max(2, (sizes[-1] // len(square)) ** 3)
            elapsed = seconds(lambda s=square, n=repeats: [torch.nn.functional.linear(s, s).shape for _ in range(n)])
            peaks.append(repeats * 2 * len(square) ** 3 / elapsed)
        ours.append(flops(backbone, traces) / seconds(partial(backbone.states, traces)))
    return {
        "peak_gflops": round(max(peaks) / 1e9),
        "backbone_gflops": round(max(ours) / 1e9),
        "share_of_peak": round(max(ours) / max(peaks), 3),
        "tflops_a_trace": round(flops(backbone, traces) / len(traces) / 1e12, 3),
    }


def backbone_config(shape: LlamaConfig | Qwen2Config) -> HCCConfig:
    return HCCConfig(**RECIPES["backbone"].config, backbone_width=shape.hidden_size)


def against_tokenising(rows: list[dict]) -> dict[str, float]:
    """Time `hcc_cut` on long traces against only tokenising them. Run this in a fresh process."""
    from datasets import Dataset

    from hcc_datasets import HCCCutter

    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    torch.set_num_threads(1)
    ds, config = Dataset.from_list(long_rows(rows)), backbone_config(SHAPES["SmolLM2-135M"])
    tokenise = partial(load_tokenizer(config), ds["response"][:], verbose=False)
    HCCCutter()(ds[:1])
    tokens = sum(map(len, tokenise()["input_ids"]))
    # A new cutter for each round, since a cutter remembers the token counts of the words that it has seen.
    times = [(seconds(tokenise), seconds(partial(ds.map, HCCCutter(), batched=True))) for _ in range(ROUNDS)]
    floor, ours = np.min(times, axis=0).tolist()
    return {"traces": len(ds), "tokens_per_second": round(tokens / ours), "times_tokenising": round(ours / floor, 2)}


def memory_of_one_batch(rows: list[dict]) -> dict[str, float]:
    """Run this in a fresh process, whose peak includes the interpreter, the libraries and the data."""
    from datasets import Dataset

    from hcc_datasets import hcc_cut

    ds = Dataset.from_list([{"question": row["question"], "response": row["response"]} for row in rows])
    elapsed = seconds(lambda: ds.map(hcc_cut, batched=True, batch_size=len(ds)))
    return {"rows": len(ds), "seconds": round(elapsed), "peak_gb": peak_gb()}


def speed_on_traces(rows: list[dict], count: int) -> dict[str, float]:
    from datasets import Dataset

    from hcc_datasets import hcc_cut

    traces, config, device = pick_traces(rows, count + 1), backbone_config(SHAPES["SmolLM2-135M"]), pick_device()
    tokens = tokenize(load_tokenizer(config), [t.question for t in traces], [t.pieces() for t in traces])
    stock = AutoModel.from_pretrained(config.backbone, revision=config.backbone_revision, dtype=torch.float32)
    ds = Dataset.from_list([{"question": trace.question, "response": trace.response} for trace in traces])
    found = race(stock.to(device), lambda part: Dataset.from_dict(ds[part]).map(hcc_cut, batched=True), tokens)
    return found | against_peak(Backbone.load(config, device), tokens[1:])


def speed_on_random_weights(shape: str, count: int) -> dict[str, float]:
    device, rng, config = pick_device(), np.random.default_rng(0), backbone_config(SHAPES[shape])
    head = HCCModel(config).eval().to(device)
    backbone = Backbone(config, AutoModelForCausalLM.from_config(copy(SHAPES[shape]), dtype=pick_dtype(device)), device)
    lengths = rng.integers(25, 200, count + 1) * 20
    traces = [Tokens(rng.integers(0, 49152, length), np.arange(60, length + 1, 20)) for length in lengths]

    def ours(part: slice) -> None:
        states = backbone.states(traces[part])
        head.batch_cut_probabilities(states, [torch.zeros(len(each), len(config.cues)) for each in states])

    stock = AutoModel.from_config(copy(SHAPES[shape]), dtype=torch.float32)
    return race(stock.eval().to(device), ours, traces) | against_peak(backbone, traces[1:])
