"""Attention written as plain matrix products, for CPUs on which that is faster than torch's fused kernel.

On a CPU with bf16 but without AMX, the fused kernel takes three times as long on a 256-token window.
"""

from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from .devices import cpu_has

_NAME = "hcc_blocks"
_BLOCK = 64
# Architectures whose attention has no logit cap, sink or bias, none of which `in_blocks` implements.
_PLAIN = ("llama", "qwen2", "qwen3")


def use_blocks_where_faster(model: PreTrainedModel) -> None:
    is_slow = model.device.type == "cpu" and model.dtype == torch.bfloat16 and not cpu_has("amx_tile")
    if is_slow and model.config.model_type in _PLAIN:
        AttentionInterface.register(_NAME, in_blocks)
        AttentionMaskInterface.register(_NAME, AttentionMaskInterface()["sdpa"])
        model.set_attn_implementation(_NAME)


def in_blocks(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, scaling: float, **more: Any
) -> tuple[Tensor, None]:
    """Compute causal attention one block of queries at a time.

    Each block reads only the keys up to its own end. Attention heads that share their keys are computed in one product.
    """
    batch, heads, length, width = query.shape
    cached = key.shape[2] - length
    # The code below handles only an additive mask, or no mask and no cached keys.
    needs_fused_kernel = bool(cached) if attention_mask is None else attention_mask.dtype == torch.bool
    if needs_fused_kernel:
        return AttentionInterface()["sdpa"](module, query, key, value, attention_mask, scaling=scaling, **more)
    query, key, value = query * scaling, key.contiguous(), value.contiguous()
    later = query.new_full((_BLOCK, _BLOCK), -torch.inf).triu(1)
    output = query.new_empty(batch, length, heads, width)
    for start in range(0, length, _BLOCK):
        end = min(start + _BLOCK, length)
        grouped = query[:, :, start:end].reshape(batch, key.shape[1], -1, width) @ key[:, :, : cached + end].mT
        scores = grouped.view(batch, heads, end - start, -1)
        if attention_mask is None:
            scores[..., start:] += later[: end - start, : end - start]
        else:
            scores += attention_mask[:, :, start:end, : cached + end]
        mixed = scores.softmax(-1).view(grouped.shape) @ value[:, :, : cached + end]
        output[:, start:end] = mixed.view(batch, heads, -1, width).transpose(1, 2)
    return output, None
