"""Compute the diagnostics of He et al., appendix C, from what a language model made of a trace.

Each has one value per sentence, and docs/diagnostics.md says what it means. Comments give the paper's symbols.
"""

import torch
from torch import Tensor

from hcc_datasets.diagnostics.evaluator import Reading

EPSILON = 1e-8


def of_reading(reading: Reading, counts: Tensor, *, is_whole: bool) -> dict[str, Tensor]:
    """Return every diagnostic that can be computed from `reading`. `counts` is each sentence's number of tokens.

    If the trace was truncated (`is_whole` is false), its final state h_T is unknown, so progress and the diagnostics
    that depend on it are NaN.
    """
    found = geometry(reading.states, is_whole=is_whole)
    found |= {f"{name}_per_token": found[name] / counts.clamp(min=1) for name in ("displacement", "progress")}
    if reading.tokens is not None:
        means = torch.stack([sentence.mean(0) for sentence in reading.tokens.split(counts.tolist())])
        found |= {"nll": means[:, 0], "entropy": means[:, 1]}  # NLL_sent, Ent_sent
        found["mismatch"] = _standard(found["entropy"]) - _standard(found["progress_per_token"])
    if reading.answers is not None:
        nll, entropy = reading.answers.mean(1).T  # NLL_ans(P_t), for t = 0..T
        found |= {"answer_nll": nll[1:], "answer_entropy": entropy[1:], "answer_nll_reduction": nll[:-1] - nll[1:]}
        found["nll_perturbation"] = nll.diff().abs()
        found["logprob_perturbation"] = reading.answers[..., 0].diff(dim=0).abs().mean(1)
    return found


def geometry(states: Tensor, *, is_whole: bool = True) -> dict[str, Tensor]:
    """Return each sentence's displacement, progress, efficiency and curvature, from the states h_0 to h_T."""
    step, remaining = states.diff(dim=0), (states[-1] if is_whole else torch.nan) - states[:-1]
    displacement = step.norm(dim=-1)  # D_t
    progress = (step * remaining).sum(-1) / (remaining.norm(dim=-1) + EPSILON)  # G_t
    turn = (step[:-1] * step[1:]).sum(-1) / (displacement[:-1] * displacement[1:] + EPSILON)
    return {
        "displacement": displacement,
        "progress": progress,
        "efficiency": progress / (displacement + EPSILON),  # E_t
        "curvature": torch.cat([step.new_full((min(1, len(step)),), torch.nan), 1 - turn]),  # Curv_t, for t > 1
    }


def _standard(values: Tensor) -> Tensor:
    centred = values - values.nanmean()
    return centred / centred.square().nanmean().sqrt()
