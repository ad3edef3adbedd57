"""What the uncertainty and geometry heads learn to predict (the paper's T_t and G_t, appendix C)."""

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
        # Fed in slices through the key-value cache, so that a long window never has all its logits at once.
        cache, scored = None, []
        for inputs, targets in zip(ids[:, :-1].split(_LOGIT_ROWS, 1), ids[0, 1:].split(_LOGIT_ROWS), strict=True):
            output = model(input_ids=inputs, past_key_values=cache, use_cache=True)
            cache = output.past_key_values
            scored.append(torch.nn.functional.cross_entropy(output.logits[0].float(), targets, reduction="none"))
        losses.append(torch.cat(scored)[part.fresh - part.start - 1 :].cpu())
    return torch.stack([sentence.mean() for sentence in torch.cat(losses).split(tokens.counts.tolist())])
