"""What the uncertainty and geometry heads learn to predict (the paper's T_t and G_t, appendix C)."""

from collections.abc import Iterator

import torch
from transformers import PreTrainedModel

from hcc_datasets.model.windows import Tokens, plan_windows, stack_windows

EPSILON = 1e-8
_LOGIT_ROWS = 512


def forward_progress(states: torch.Tensor) -> torch.Tensor:
    """G_t = <h_t - h_{t-1}, h_T - h_{t-1}> / (|h_T - h_{t-1}| + eps). NaN for the first sentence, which has no h_0."""
    states = states.float()
    step, remaining = states[1:] - states[:-1], states[-1] - states[:-1]
    progress = (step * remaining).sum(-1) / (remaining.norm(dim=-1) + EPSILON)
    return torch.cat([progress.new_full((1,), torch.nan), progress])


@torch.no_grad()
def sentence_nll(model: PreTrainedModel, tokens: Tokens, *, window: int, overlap: int) -> torch.Tensor:
    """NLL_sent: the mean of -log p over each sentence's tokens, under the whole model."""
    losses = []
    for part in sorted(plan_windows([tokens], size=window, overlap=overlap)):
        ids = stack_windows([tokens], [part]).to(model.device)
        first = part.fresh - part.start
        for logits, targets in zip(_logit_slices(model, ids, first), ids[0, first:].split(_LOGIT_ROWS), strict=True):
            losses.append(torch.nn.functional.cross_entropy(logits.float(), targets, reduction="none").cpu())
    return torch.stack([sentence.mean() for sentence in torch.cat(losses).split(tokens.counts.tolist())])


def _logit_slices(model: PreTrainedModel, ids: torch.Tensor, first: int) -> Iterator[torch.Tensor]:
    """The logits that predict `ids[0, first:]`, a slice at a time: those of a whole trace can take many gigabytes.

    Some models cap or scale around their output layer, so it is not called alone. Its input is caught in one pass,
    and then handed back to it in slices during passes over a single token.
    """
    output_layer, caught = model.get_output_embeddings(), []

    def catch(_: torch.nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor:
        caught.append(inputs[0])
        return inputs[0][:, :1]

    with output_layer.register_forward_pre_hook(catch):
        model(input_ids=ids, use_cache=False)
    for hidden in caught[0][:, first - 1 : -1].split(_LOGIT_ROWS, dim=1):
        with output_layer.register_forward_pre_hook(lambda _, __, hidden=hidden: hidden):
            logits = model(input_ids=ids[:, :1], use_cache=False).logits
        yield logits[0]
