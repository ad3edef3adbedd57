"""The layers of the head (the small trained network).

Equation numbers are those of He et al., arXiv 2605.29288, section 4.
"""

import torch
from torch import Tensor, nn


class Standardise(nn.Module):
    """Shifts and scales each feature by the training set's statistics, which are saved with the weights."""

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def forward(self, values: Tensor) -> Tensor:
        return (values.to(self.mean.dtype) - self.mean) / self.scale


class WordInput(nn.Module):
    """Embeds the word codes of each sentence. A word outside the vocabulary counts as no word."""

    vocabulary: Tensor

    def __init__(self, vocabulary_size: int, slots: int, *, width: int = 8, mixes: int = 5) -> None:
        super().__init__()
        # The sorted codes of the known words. The first is 0, the code for no word.
        self.register_buffer("vocabulary", torch.zeros(vocabulary_size, dtype=torch.long))
        self.embedding = nn.Embedding(vocabulary_size, width, padding_idx=0)
        nn.init.normal_(self.embedding.weight[1:], std=0.2)
        # Each mix is a weighted sum over the slots, so one can read a sentence's start and another its end.
        self.mix = nn.Parameter(torch.randn(mixes, slots) / 2 + 0.3)
        self.size = width * mixes

    def forward(self, codes: Tensor) -> Tensor:
        # With the slots first, mixing them is one matrix product.
        codes = codes.movedim(-1, 0).long().contiguous()
        index = torch.searchsorted(self.vocabulary, codes).clamp(max=len(self.vocabulary) - 1)
        words = self.embedding(index * (self.vocabulary[index] == codes))
        return torch.tensordot(self.mix, words, 1).movedim(0, -2).flatten(-2)


class SequenceEncoder(nn.Module):
    """Equation 1: residual bidirectional LSTMs, whose cost is linear in the number of sentences.

    Each direction is a separate LSTM over right-padded rows, so padding never affects a real sentence. Packed sequences
    would do the same, but on a CPU they cannot use the fused kernels.
    """

    def __init__(self, size: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.forwards = nn.ModuleList(nn.LSTM(size, size // 2, batch_first=True) for _ in range(layers))
        self.backwards = nn.ModuleList(nn.LSTM(size, size - size // 2, batch_first=True) for _ in range(layers))
        self.norms = nn.ModuleList(nn.LayerNorm(size) for _ in range(layers))
        self.dropout = nn.Dropout(dropout)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        steps = torch.arange(hidden.shape[1], device=hidden.device)
        mirror = torch.where(mask, mask.sum(1, keepdim=True) - 1 - steps, steps)[..., None]
        for forwards, backwards, norm in zip(self.forwards, self.backwards, self.norms, strict=True):
            ahead, _ = forwards(hidden)
            behind, _ = backwards(hidden.gather(1, mirror.expand_as(hidden)))
            hidden = norm(hidden + self.dropout(torch.cat([ahead, behind.gather(1, mirror.expand_as(behind))], -1)))
        return hidden


class SequentialLatent(nn.Module):
    """Equations 2 to 5. Outside training z_t is the posterior's mean, so that a cut is repeatable."""

    def __init__(self, size: int, latent_size: int) -> None:
        super().__init__()
        self.posterior = nn.Linear(size, 2 * latent_size)
        self.prior = nn.Linear(size, 2 * latent_size)
        self.before_first = nn.Parameter(torch.zeros(size))
        self.project = nn.Linear(latent_size, size)

    def forward(self, context: Tensor) -> tuple[Tensor, Tensor]:
        """Return the boundary representation b_t and each sentence's term of the KL loss."""
        mean, log_variance = self.posterior(context).chunk(2, -1)  # (2)
        previous = torch.cat([self.before_first.expand(len(context), 1, -1), context[:, :-1]], 1)
        prior_mean, prior_log_variance = self.prior(previous).chunk(2, -1)  # (3)
        latent = mean + torch.randn_like(mean) * (0.5 * log_variance).exp() if self.training else mean
        return self.project(latent), gaussian_kl(mean, log_variance, prior_mean, prior_log_variance)  # (4), (5)


class DiagnosticHead(nn.Module):
    """Equations 6 and 8: a context vector s_t, and the scalar estimate that is read from it."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.context = nn.Linear(size, size)
        self.estimate = nn.Linear(size, 1)

    def forward(self, context: Tensor) -> tuple[Tensor, Tensor]:
        vector = nn.functional.gelu(self.context(context))
        return vector, self.estimate(vector).squeeze(-1)


def gaussian_kl(mean: Tensor, log_variance: Tensor, prior_mean: Tensor, prior_log_variance: Tensor) -> Tensor:
    """Return KL(q || p) of two diagonal Gaussians, summed over the last dimension."""
    log_ratio = log_variance - prior_log_variance
    return 0.5 * (log_ratio.exp() + (mean - prior_mean) ** 2 / prior_log_variance.exp() - 1 - log_ratio).sum(-1)


def huber(estimate: Tensor, target: Tensor | None) -> Tensor:
    """Return each sentence's term of equations 7 and 9, which is 0 where the target is NaN or missing."""
    if target is None:
        return torch.zeros_like(estimate)
    return nn.functional.huber_loss(estimate, target.nan_to_num().to(estimate), reduction="none") * ~target.isnan()
