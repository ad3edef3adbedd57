"""These run only where there is a GPU. They need no network and no datasets."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from hcc_datasets.model import HCCConfig, HCCModel
from hcc_datasets.model.backbone import Backbone
from hcc_datasets.model.devices import pick_device, pick_dtype
from hcc_datasets.model.windows import Tokens

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
CONFIG = HCCConfig(backbone_width=256, backbone_layers=2, window=256, pooling="mean_last")
TOKENS = Tokens(np.random.default_rng(0).integers(0, 100, 60_000), np.arange(20, 60_001, 20))


def backbone(device, dtype=torch.float32):
    torch.manual_seed(0)
    shape = LlamaConfig(vocab_size=100, hidden_size=256, intermediate_size=8192, num_hidden_layers=3)
    return Backbone(CONFIG, AutoModelForCausalLM.from_config(shape, dtype=dtype), device)


def test_cuda_agrees_with_the_cpu():
    device, head = pick_device(), HCCModel(CONFIG).eval()
    tokens = Tokens(TOKENS.ids[:1000], TOKENS.edges[:50])
    [on_cpu], [on_gpu] = backbone(torch.device("cpu")).states([tokens]), backbone(device).states([tokens])
    assert on_gpu.is_cuda
    torch.testing.assert_close(on_gpu.cpu(), on_cpu, atol=1e-2, rtol=1e-2)
    expected = head.batch_cut_probabilities([on_cpu], [torch.empty(49, 0)])
    np.testing.assert_allclose(
        head.to(device).batch_cut_probabilities([on_gpu], [torch.empty(49, 0)]), expected, atol=1e-3, rtol=0
    )


def test_a_real_out_of_memory_error_halves_the_batch():
    device = pick_device()
    reader = backbone(device, pick_dtype(device))
    budget = reader.token_budget
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**29 / torch.cuda.get_device_properties(device).total_memory, device)
    try:
        assert reader.states([TOKENS])[0].isfinite().all()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, device)
    assert reader.token_budget < budget
