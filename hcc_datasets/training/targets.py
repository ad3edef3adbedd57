"""What the uncertainty and geometry heads learn to predict (the paper's T_t and G_t, appendix C)."""

import torch
from transformers import PreTrainedModel

from hcc_datasets.diagnostics.logits import last_states, surprise
from hcc_datasets.diagnostics.metrics import geometry
from hcc_datasets.model.windows import Tokens, plan_windows, stack_windows


def forward_progress(states: torch.Tensor) -> torch.Tensor:
    """Return each sentence's progress G_t. It is NaN for the first sentence, because there is no state h_0 here."""
    return torch.cat([torch.tensor([torch.nan]), geometry(states.float())["progress"]])


@torch.no_grad()
def sentence_nll(model: PreTrainedModel, tokens: Tokens, *, window: int, overlap: int) -> torch.Tensor:
    """Return NLL_sent: the mean of -log p over each sentence's tokens, under the whole language model."""
    losses = []
    for part in sorted(plan_windows([tokens], size=window, overlap=overlap)):
        ids = stack_windows([tokens], [part]).to(model.device)
        first = part.fresh - part.start
        states = last_states(model, input_ids=ids)[0][0, first - 1 : -1]
        losses.append(surprise(model, states, ids[0, first:])[:, 0].cpu())
    return torch.stack([sentence.mean() for sentence in torch.cat(losses).split(tokens.counts.tolist())])
