"""The paper's equations against values worked out another way."""

import math

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from hcc_datasets.model.layers import SequenceEncoder, SequentialLatent, gaussian_kl, huber
from hcc_datasets.model.modeling_hcc import pad, padding_mask
from hcc_datasets.training.targets import forward_progress


def test_kl_of_known_gaussians():
    # KL(N(1, 4) || N(0, 1)) = (4 + 1 - 1 - ln 4) / 2
    kl = gaussian_kl(torch.tensor([1.0]), torch.tensor([4.0]).log(), torch.zeros(1), torch.zeros(1))
    assert kl.item() == pytest.approx(2 - math.log(2))


def test_huber_is_quadratic_then_linear_and_skips_unknown_targets():
    assert huber(torch.tensor([0.5, 3.0, 9.0]), torch.tensor([0.0, 0.0, math.nan])).tolist() == [0.125, 2.5, 0]


def test_forward_progress_of_a_right_angle():
    # (0,0) -> (3,0) -> (3,4): the first step projects 3 * 3/5 onto the way to the end, the second its whole length.
    progress = forward_progress(torch.tensor([[0.0, 0], [3, 0], [3, 4]]))
    assert progress.tolist() == pytest.approx([math.nan, 1.8, 4], nan_ok=True)


def test_the_encoder_is_a_bidirectional_lstm():
    torch.manual_seed(0)
    encoder, reference = SequenceEncoder(6, 1, 0), torch.nn.LSTM(6, 3, batch_first=True, bidirectional=True)
    reverse = {f"{name}_reverse": weight for name, weight in encoder.backwards[0].state_dict().items()}
    reference.load_state_dict({**encoder.forwards[0].state_dict(), **reverse})
    rows = [torch.randn(5, 6), torch.randn(2, 6)]
    for row, encoded in zip(rows, encoder(pad(rows), padding_mask(rows)), strict=True):
        torch.testing.assert_close(encoded[: len(row)], torch.layer_norm(row + reference(row)[0], [6]))


def test_training_samples_the_latent_from_the_posterior():
    torch.manual_seed(0)
    latent = SequentialLatent(2, 2).requires_grad_(False)
    latent.project = torch.nn.Identity()
    latent.posterior.weight.zero_()
    latent.posterior.bias.copy_(torch.tensor([1, -2, math.log(4), math.log(0.25)]))
    samples = latent.train()(torch.zeros(1, 20_000, 2))[0][0]
    assert samples.mean(0).tolist() == pytest.approx([1, -2], abs=0.05)
    assert samples.std(0).tolist() == pytest.approx([2, 0.5], abs=0.05)
    assert latent.eval()(torch.zeros(1, 1, 2))[0].flatten().tolist() == [1, -2]


def test_equations_2_to_15_sentence_by_sentence(make_tiny_model):
    model = make_tiny_model(cues=[], lambda_del=0.3, lambda_kl=0.5, lambda_ent=0.7, lambda_geo=1.1).double()
    for parameter in model.requires_grad_(False).parameters():
        parameter.normal_(0, 0.4)
    w = {name: value.numpy() for name, value in model.state_dict().items()}
    states, kept = torch.randn(1, 4, 32, dtype=torch.float64), 3
    targets = {"ent": [0.2, -3.0, math.nan, 1.0], "geo": [math.nan, 0.1, 4.0, -0.5]}
    contexts = []
    model.encoder.register_forward_hook(lambda module, inputs, output: contexts.extend(output[0].numpy()))
    output = model(states, None, None, torch.tensor([kept]), *(torch.tensor([row]) for row in targets.values()))

    def linear(name, x):
        return w[f"{name}.weight"] @ x + w[f"{name}.bias"]

    def gaussian(parameters):
        return Normal(torch.tensor(parameters[:4]), torch.tensor(np.exp(parameters[4:] / 2)))

    logits, terms = [linear("cut_head", w["start_state"])[0]], dict.fromkeys(["kl", "ent", "geo", "del"], 0.0)
    for t, (previous, h) in enumerate(zip([w["latent.before_first"], *contexts], contexts, strict=False)):
        posterior = gaussian(linear("latent.posterior", h))
        terms["kl"] += kl_divergence(posterior, gaussian(linear("latent.prior", previous))).sum().item()
        m = linear("latent.project", posterior.mean.numpy())
        for name, head in (("ent", "uncertainty_head"), ("geo", "geometry_head")):
            s = np.array([x * (1 + math.erf(x / math.sqrt(2))) / 2 for x in linear(f"{head}.context", h)])
            m = m + w[f"alpha_{name}"] * s
            error = abs(linear(f"{head}.estimate", s)[0] - targets[name][t])
            terms[name] += 0 if math.isnan(error) else error**2 / 2 if error < 1 else error - 0.5
        m = (m - m.mean()) / np.sqrt(m.var() + 1e-5) * w["fusion_norm.weight"] + w["fusion_norm.bias"]
        logits.append(linear("cut_head", m)[0])
        deleted = 1 / (1 + math.exp(-linear("deletion_head", m)[0]))
        terms["del"] -= math.log(deleted if t + 1 > kept else 1 - deleted)
    terms["cut"] = -math.log(math.exp(logits[kept]) / sum(map(math.exp, logits)))

    assert output.logits[0].tolist() == pytest.approx(logits)
    assert {name: term.item() for name, term in output.loss_terms.items()} == pytest.approx(terms)
    total = terms["cut"] + 0.3 * terms["del"] + 0.5 * terms["kl"] + 0.7 * terms["ent"] + 1.1 * terms["geo"]
    assert output.loss.item() == pytest.approx(total)


def test_padding_changes_neither_logits_nor_loss(make_tiny_model):
    model = make_tiny_model(cues=[])
    rows, labels = [torch.randn(7, 32), torch.randn(3, 32)], torch.tensor([0, 3])
    together = model(pad(rows), mask=padding_mask(rows), labels=labels)
    alone = [model(row[None], labels=label[None]) for row, label in zip(rows, labels, strict=True)]
    torch.testing.assert_close(together.logits[1, :4], alone[1].logits[0])
    assert together.logits[1, 4:].isneginf().all()
    torch.testing.assert_close(together.loss, (alone[0].loss + alone[1].loss) / 2)


def test_the_loss_reaches_every_weight(make_tiny_model):
    model = make_tiny_model(state_dropout=0).train()
    cues, targets = torch.randn(2, 5, len(model.config.cues)), torch.randn(2, 5)
    model(torch.randn(2, 5, 32), cues, None, torch.tensor([2, 4]), targets, targets).loss.backward()
    # A softmax does not see a bias that all its logits share.
    assert {name for name, weight in model.named_parameters() if not weight.grad.any()} <= {"cut_head.bias"}


def test_training_hides_a_cue_for_a_whole_trace_and_cutting_hides_none(make_tiny_model):
    model = make_tiny_model(cue_dropout=0.5)
    cues, seen = torch.ones(4, 5, len(model.config.cues)), []
    model.cue_input.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0] == 0))
    for mode in (model.train, model.eval):
        mode()(torch.randn(4, 5, 32), cues)
    assert 0.3 < seen[0].float().mean() < 0.7
    assert (seen[0] == seen[0][:, :1]).all()
    assert not seen[1].any()


def test_a_head_that_reads_cues_does_not_run_without_them(make_tiny_model):
    with pytest.raises(ValueError, match="Pass cues="):
        make_tiny_model()(torch.randn(1, 3, 32))
