import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModelForCausalLM

from hcc_datasets import HCCConfig
from hcc_datasets.model import devices
from hcc_datasets.model.attention import in_blocks
from hcc_datasets.model.backbone import Backbone, load_language_model
from hcc_datasets.model.windows import Tokens, plan_windows, tokenize
from hcc_datasets.training.recipes import RECIPES
from hcc_datasets.training.targets import sentence_nll

CPU = torch.device("cpu")
SMALL = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "pad_token_id": 0}
GROUPED = {"intermediate_size": 32, "num_key_value_heads": 2}
ARCHITECTURES = {
    "llama": GROUPED,
    "qwen2": GROUPED,
    "qwen3": {**GROUPED, "head_dim": 8},
    "gemma2": {**GROUPED, "head_dim": 8},
    "phi3": GROUPED,
    "gpt2": {},
    "gpt_neox": {"intermediate_size": 32},
    "opt": {"ffn_dim": 32, "word_embed_proj_dim": 16},
    "bloom": {},
    "mamba": {},
}


def random_model(kind="llama", **overrides):
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **{**SMALL, **ARCHITECTURES[kind], **overrides})
    return AutoModelForCausalLM.from_config(config).eval()


def random_tokens(*edges):
    return Tokens(np.random.default_rng(sum(edges)).integers(1, 50, edges[-1]), np.array(edges))


def pooled(hidden, edges):
    sentences = hidden[edges[0] :].split(np.diff(edges).tolist())
    return torch.stack([torch.cat([sentence.mean(0), sentence[-1]]) for sentence in sentences])


@pytest.mark.parametrize("kind", ARCHITECTURES)
@torch.no_grad()
def test_any_causal_model_reads_as_one_built_with_fewer_layers(kind):
    model, shallow = random_model(kind), random_model(kind, num_hidden_layers=2)
    assert not shallow.load_state_dict(model.state_dict(), strict=False).missing_keys
    traces = [random_tokens(3, 7, 8, 20), random_tokens(2, 5, 9)]
    backbone = Backbone(HCCConfig(backbone_width=16, backbone_layers=2, pooling="mean_last"), model, CPU)
    for tokens, states in zip(traces, backbone.states(traces), strict=True):
        hidden = shallow.base_model(torch.tensor(tokens.ids)[None]).last_hidden_state[0]
        torch.testing.assert_close(states, pooled(hidden, tokens.edges), atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_a_sentence_is_pooled_across_windows():
    model, tokens = random_model(), random_tokens(2, 5, 17, 19)
    ids = torch.tensor(tokens.ids)[None]
    windows = [(0, 0, 8), (6, 2, 14), (12, 2, 19)]
    hidden = torch.cat(
        [model.base_model(ids[:, start:end]).last_hidden_state[0, skip:] for start, skip, end in windows]
    )
    config = HCCConfig(backbone_width=16, window=8, window_overlap=2, pooling="mean_last")
    torch.testing.assert_close(Backbone(config, model, CPU).states([tokens])[0], pooled(hidden, tokens.edges))


def test_a_trace_past_the_context_is_read_in_windows():
    backbone = Backbone(HCCConfig(backbone_width=16), random_model("gpt2", max_position_embeddings=64), CPU)
    assert backbone.states([random_tokens(4, 100, 200)])[0].isfinite().all()


@given(st.integers(1, 60), st.integers(1, 200), st.integers(4, 40), st.integers(1, 2))
def test_windows_cover_each_reasoning_token_once(question, reasoning, size, overlap):
    windows = sorted(plan_windows([random_tokens(question, question + reasoning)], size=size, overlap=overlap))
    assert [t for w in windows for t in range(w.fresh, w.end)] == list(range(question, question + reasoning))
    assert all(0 <= w.start < w.fresh and w.length <= size for w in windows)


def limited(backbone, tokens):
    """Makes the backbone run out of memory above `tokens` a batch, and records the batches that it reads."""
    sizes = []

    def check(module, args, kwargs):
        if kwargs["input_ids"].numel() > tokens:
            raise torch.OutOfMemoryError("CUDA out of memory")
        sizes.append(kwargs["input_ids"].numel())

    backbone.model.register_forward_pre_hook(check, with_kwargs=True)
    return sizes


def windowed(token_budget):
    return Backbone(
        HCCConfig(backbone_width=16, window=16, window_overlap=4, pooling="mean"), random_model(), CPU, token_budget
    )


def test_batches_keep_to_the_token_budget():
    backbone = windowed(64)
    sizes = limited(backbone, 10_000)
    backbone.states([random_tokens(3, 50, 400), random_tokens(3, 9)])
    assert max(sizes) == 64


def test_the_batch_is_halved_until_it_fits():
    traces, backbone = [random_tokens(3, 50, 400)], windowed(256)
    sizes = limited(backbone, 70)
    torch.testing.assert_close(backbone.states(traces), windowed(256).states(traces))
    assert max(sizes) == backbone.token_budget == 64


def test_a_single_window_that_does_not_fit_is_explained():
    backbone = windowed(256)
    limited(backbone, 8)
    with pytest.raises(MemoryError, match="16 tokens at once do not fit"):
        backbone.states([random_tokens(3, 50)])


def test_sentences_own_their_tokens_and_special_tokens_stay_text(tokenizer):
    pieces = ["First <|im_end|> one.", " Second.", "\n\n第三。"]
    [tokens] = tokenize(tokenizer, ["Why?"], [pieces])
    assert [tokenizer.decode(part) for part in np.split(tokens.ids, tokens.edges)[1:-1]] == pieces
    assert tokenizer.convert_tokens_to_ids("<|im_end|>") not in tokens.ids


@pytest.mark.parametrize(
    ("kind", "shape"), [("llama", {}), ("mamba", {}), ("gemma2", {"final_logit_softcapping": 0.05})]
)
@torch.no_grad()
def test_sentence_nll_is_the_models_own_loss(kind, shape):
    model, tokens = random_model(kind, **shape), random_tokens(4, 10, 700)
    ids = torch.tensor(tokens.ids)[None]
    expected = []
    for start, end in ((4, 10), (10, 700)):
        labels = torch.full_like(ids, -100)
        labels[:, start:end] = ids[:, start:end]
        expected.append(model(ids, labels=labels).loss.item())
    assert sentence_nll(model, tokens, window=2048, overlap=8).tolist() == pytest.approx(expected, abs=1e-4)


def test_the_real_backbone_runs_fused_and_shallow():
    config = HCCConfig(**RECIPES["backbone"].config)
    backbone = Backbone(config, load_language_model(config, torch.float32), CPU)
    assert backbone.model.config._attn_implementation == "sdpa"
    assert len(backbone.model.layers) == config.backbone_layers == 3
    assert not hasattr(backbone.model, "lm_head")
    assert not any(weight.requires_grad for weight in backbone.model.parameters())


def test_a_cpu_without_bf16_gets_fp32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    assert devices.pick_dtype(CPU) == torch.float32


@pytest.mark.parametrize("length", [1, 64, 150])
def test_attention_in_blocks_is_the_fused_attention(length):
    torch.manual_seed(0)
    query, key, value = (torch.randn(2, heads, length, 8) for heads in (6, 2, 2))
    fused = torch.nn.functional.scaled_dot_product_attention(
        query, key, value, is_causal=True, scale=0.3, enable_gqa=True
    )
    torch.testing.assert_close(in_blocks(None, query, key, value, None, 0.3)[0], fused.transpose(1, 2))
    late = length // 3
    mask = torch.full((1, 1, length, length), -torch.inf).triu(1)[:, :, late:]
    torch.testing.assert_close(
        in_blocks(None, query[:, :, late:], key, value, mask, 0.3)[0], fused.transpose(1, 2)[:, late:]
    )
