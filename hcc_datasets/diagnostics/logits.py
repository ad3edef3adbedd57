"""Compute next-token distributions a slice at a time, because a whole trace's logits can take many gigabytes.

Some models cap or scale the values around their output layer, so calling that layer directly would give wrong logits.
Instead, one pass captures the layer's input. A hook then feeds that input back to the layer, a slice at a time, while
the model runs on a single token.
"""

import inspect
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

_LOGIT_VALUES = 2**24
_CPU_ROWS = 4


def last_states(model: PreTrainedModel, cache: Any = None, **inputs: Any) -> tuple[Tensor, Any]:
    """Return the last hidden states (the output layer's input), and the key-value cache if one was asked for."""
    caught = []
    # transformers is renaming the cache argument, and a model silently ignores the name that it does not know.
    name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
    inputs |= {} if cache is None else {name: cache}

    def catch(_: torch.nn.Module, arguments: tuple[Tensor]) -> Tensor:
        caught.append(arguments[0])
        return arguments[0][:, :1].clone(memory_format=torch.contiguous_format)

    with model.get_output_embeddings().register_forward_pre_hook(catch):
        output = model(**{"use_cache": False, **inputs})
    return caught[0], getattr(output, name, None)


def surprise(model: PreTrainedModel, states: Tensor, targets: Tensor) -> Tensor:
    """Return each target's -log p and the entropy of its distribution, with shape (len(targets), 2).

    `states` holds, for each target, the hidden state of the token before it.
    """
    layer, results = model.get_output_embeddings(), [torch.empty(0, 2, device=states.device)]
    rows = max(1, _LOGIT_VALUES * (16 if states.is_cuda else 1) // model.config.get_text_config().vocab_size)
    # On a CPU, process a few distributions at a time so that they fit in its cache.
    step = rows if states.is_cuda else _CPU_ROWS
    for start in range(0, len(targets), rows):
        some, wanted = states[start : start + rows], targets[start : start + rows]
        # With a non-contiguous input, torch would copy the layer's weights for each product.
        with layer.register_forward_pre_hook(lambda _, __, some=some: some.contiguous()[None]):
            logits = model(input_ids=wanted[None, :1], use_cache=False).logits[0]
        results += map(_surprise, logits.split(step), wanted.split(step))
    return torch.cat(results)


def _surprise(logits: Tensor, targets: Tensor) -> Tensor:
    logits = logits.float()
    log_p = logits.log_softmax(-1)
    return -torch.stack([log_p.gather(1, targets[:, None])[:, 0], logits.softmax(-1).mul_(log_p).nansum(-1)], 1)
