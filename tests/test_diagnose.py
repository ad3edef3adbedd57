"""`diagnose` against the plain way, which runs the model again for every prefix."""

import math

import numpy as np
import pytest
import torch
from corpora import QUESTION, WHOLE, think
from datasets import Dataset
from datasets.fingerprint import Hasher
from scipy import stats
from transformers import AutoConfig, AutoModelForCausalLM

from hcc_datasets import Diagnoser, HCCError, corpus_statistics, diagnose, segment
from hcc_datasets.columns.diagnoser import METRICS, OF_STATES
from hcc_datasets.diagnostics import evaluator

pytestmark = pytest.mark.slow

ROWS = [
    (
        "What is half of one?",
        ["Take one.", " Halve it.", "\n\nSo it is 1/2.", " Wait, is it?", " Yes."],
        "\\frac{1}{2}",
    ),
    ("And 6 times 7?", ["Six sevens make 42.", " I am sure of it."], "42"),
    ("Count.", [f" Then comes {n}."[n == 0 :] for n in range(30)], "29"),
]
SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.3}
GROUPED = {"intermediate_size": 32, "num_key_value_heads": 1}


def batch_of(rows):
    responses = [f"<think>{''.join(pieces)}</think>\\boxed{{{answer}}}" for _, pieces, answer in rows]
    return {"question": [question for question, *_ in rows], "response": responses}


@torch.no_grad()
def oracle(model, tokenizer, question, pieces, answer):
    def encode(text):
        return tokenizer.encode(text, add_special_tokens=False)

    def scores(context, targets):
        log_p = model(torch.tensor([context + targets])).logits[0, len(context) - 1 : -1].double().log_softmax(-1)
        return -log_p[range(len(targets)), targets].numpy(), -(log_p.exp() * log_p).sum(-1).numpy()

    prefixes = [[tokenizer.bos_token_id, *encode(question + "\n\n" + "".join(pieces))]]
    for piece in reversed(pieces):
        prefixes.insert(0, prefixes[0][: -len(encode(piece))])
    h = [model.base_model(torch.tensor([prefix])).last_hidden_state[0, -1].double().numpy() for prefix in prefixes]
    answers = [scores(prefix + encode("\n\n\\boxed{"), encode(answer)) for prefix in prefixes]
    rows = []
    for t in range(1, len(prefixes)):
        nll, entropy = scores(prefixes[t - 1], prefixes[t][len(prefixes[t - 1]) :])
        step, before, rest = h[t] - h[t - 1], h[t - 1] - h[t - 2], h[-1] - h[t - 1]
        size, progress = math.hypot(*step), step @ rest / math.hypot(*rest)
        reduction = answers[t - 1][0].mean() - answers[t][0].mean()
        rows.append(
            {
                "nll": nll.mean(),
                "entropy": entropy.mean(),
                "answer_nll": answers[t][0].mean(),
                "answer_entropy": answers[t][1].mean(),
                "answer_nll_reduction": reduction,
                "nll_perturbation": abs(reduction),
                "logprob_perturbation": abs(answers[t][0] - answers[t - 1][0]).mean(),
                "displacement": size,
                "progress": progress,
                "efficiency": progress / size,
                "displacement_per_token": size / len(nll),
                "progress_per_token": progress / len(nll),
                "curvature": 1 - before @ step / math.hypot(*before) / size if t > 1 else math.nan,
            }
        )
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return {**columns, "mismatch": stats.zscore(columns["entropy"]) - stats.zscore(columns["progress_per_token"])}


def check(diagnoser, model, tokenizer, rows):
    result = diagnoser(batch_of(rows))
    for index, row in enumerate(rows):
        expected = oracle(model.eval(), tokenizer, *row)
        for name in METRICS:
            # `mismatch` divides by the spread of the entropy, which magnifies float32 rounding where that is tiny.
            atol = 2e-3 + (1e-5 / expected["entropy"].std() if name == "mismatch" else 0)
            np.testing.assert_allclose(result[f"hcc_{name}"][index], expected[name], atol=atol, rtol=1e-3, err_msg=name)


def test_every_column_equals_the_oracle_on_the_real_model(tokenizer):
    config = diagnose.config
    model = AutoModelForCausalLM.from_pretrained(config.backbone, revision=config.backbone_revision, dtype="float32")
    check(Diagnoser(dtype="float32"), model, tokenizer, ROWS[:2])


@pytest.mark.filterwarnings("ignore:This evaluator's attention")
@pytest.mark.parametrize(
    ("kind", "shape", "token_budget", "is_fast"),
    [
        ("llama", GROUPED, 4096, True),
        ("qwen2", GROUPED, 8, True),
        ("gpt2", {}, 600, True),
        ("gemma2", {**GROUPED, "head_dim": 8, "sliding_window": 8, "final_logit_softcapping": 2.0}, 600, False),
        ("bloom", {}, 600, False),
    ],
)
def test_any_causal_model_in_any_batch(tokenizer, tmp_path, kind, shape, token_budget, is_fast):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, vocab_size=len(tokenizer), **SMALL, **shape))
    model.save_pretrained(tmp_path)
    diagnoser = Diagnoser(tmp_path, dtype="float32", token_budget=token_budget)
    diagnoser._tokenizer = tokenizer
    check(diagnoser, model, tokenizer, ROWS if kind == "llama" else ROWS[:2])
    assert diagnoser._evaluator.shares_prefixes == is_fast


@pytest.fixture(scope="module")
def tiny(tiny_backbone):
    return Diagnoser(tiny_backbone, dtype="float32")


def test_a_standalone_box_is_not_read(tiny):
    question, pieces, answer = ROWS[1]
    result = tiny(batch_of([ROWS[1], (question, [pieces[0], "\n\\[ \\boxed{42} \\]\n", pieces[1]], answer)]))
    assert all(np.isnan(result[f"hcc_{name}"][1][1]) for name in METRICS)
    assert result["hcc_nll"][1][0] == pytest.approx(result["hcc_nll"][0][0])
    assert result["hcc_sentence_tokens"][1][1] == 0


def test_a_subset_pays_only_for_itself(tiny, tiny_backbone, monkeypatch):
    every = tiny(batch_of(ROWS))
    monkeypatch.setattr(evaluator, "surprise", None)
    some = Diagnoser(tiny_backbone, dtype="float32", metrics=OF_STATES)(batch_of(ROWS))
    assert "hcc_nll" not in some
    np.testing.assert_allclose(some["hcc_progress"][2], every["hcc_progress"][2], atol=1e-5)


def test_past_the_context_there_are_no_values_and_no_progress(tiny, tiny_backbone):
    whole, cut = tiny(batch_of(ROWS)), Diagnoser(tiny_backbone, dtype="float32", max_tokens=60)(batch_of(ROWS))
    read = np.isfinite(cut["hcc_answer_nll"][2])
    assert cut["hcc_diagnose_status"] == ["ok", "ok", "past_context"]
    assert 0 < read.sum() < 30
    np.testing.assert_allclose(cut["hcc_answer_nll"][2][read], whole["hcc_answer_nll"][2][read], atol=1e-4)
    assert np.isnan(cut["hcc_progress"][2]).all()
    found = corpus_statistics([{**{name: values[2] for name, values in cut.items()}, "end": 30}], boundary="end")
    assert (found["continuation_rate"].value, found["metrics"]["nll"]["traces"]) == (1, 0)


def test_bad_rows_keep_the_types_and_line_up_with_segment(tiny):
    responses = [
        None,
        "<think>Open",
        "One. No answer.",
        "<think>Just one.</think>\\boxed{1}",
        "\\boxed{1}</think>1",
        think(WHOLE),
    ]
    ds = Dataset.from_dict({"question": [QUESTION] * 6, "response": responses})
    before = Hasher.hash(tiny)
    mapped = ds.map(tiny, batched=True, batch_size=1)
    assert mapped.features == {**ds.features, **tiny.features}
    assert mapped["hcc_diagnose_status"] == ["missing", "unclosed", "no_answer", "ok", "ok", "ok"]
    assert list(map(len, mapped["hcc_curvature"])) == list(map(len, segment(ds[:])["hcc_sentence_ends"]))
    assert np.isnan(mapped[2]["hcc_answer_nll"]).all()
    assert np.isfinite(mapped[2]["hcc_nll"]).all()
    assert before == Hasher.hash(tiny) != Hasher.hash(diagnose)


@pytest.mark.parametrize("options", [{"metrics": ["speed"]}, {"metrics": []}, {"max_tokens": 0}, {"dtype": "int8"}])
def test_bad_options(options):
    with pytest.raises(HCCError, match=next(iter(options))):
        Diagnoser(**options)


def diagnosed(values, end):
    return {
        "hcc_nll": values,
        "hcc_sentence_starts": range(0, 10 * len(values), 10),
        "hcc_sentence_tokens": [5] * len(values),
        "end": end,
    }


def test_corpus_statistics_by_hand():
    rows = [diagnosed([4, 2, 1, math.nan], 19), diagnosed([6, 2, 4], 9), diagnosed([1, 5], 9)]
    rows += [diagnosed([100, 100], -1), diagnosed([], -1), diagnosed([7, 7], None), diagnosed([9, math.nan], 9)]
    found = corpus_statistics(rows, boundary="end")
    nll = found["metrics"]["nll"]
    assert (found["rows"], found["unusable"], found["nothing_removed"], nll["traces"]) == (7, 2, 1, 3)
    assert (found["continuation_rate"].value, found["tokens"].value) == (4 / 5, 13)
    assert found["sentence_ratio"].value == pytest.approx((1 / 2 + 2 / 3 + 1 / 2 + 0 + 1 / 2) / 5)
    assert (nll["retained"].value, nll["removed"].value, nll["share_lower"].value) == pytest.approx((10 / 3, 3, 2 / 3))
    assert nll["difference"][1:] == pytest.approx(stats.ttest_rel([1, 3, 5], [3, 6, 1]).confidence_interval())
    assert [point.value for point in nll["boundary"].values()] == pytest.approx([11 / 3, 3, 8 / 3, 10 / 3])
    assert [point.value for point in nll["curves"]["retained"]] == pytest.approx([11 / 3] * 5 + [3] * 5)
    assert nll["quantiles"]["removed"][::50] == [1, 3, 5]


def test_statistics_of_nothing_and_of_the_wrong_rows():
    assert math.isnan(corpus_statistics([diagnosed([1], -1)], boundary="end")["metrics"]["nll"]["difference"].value)
    assert corpus_statistics([])["metrics"] == {}
    with pytest.raises(HCCError, match="diagnose"):
        corpus_statistics([{"hcc_cut_end": 4}])
