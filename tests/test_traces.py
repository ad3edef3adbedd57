import pytest
from datasets import Dataset

from hcc_datasets import segment
from hcc_datasets.traces.deletion import delete_spans, sentences_after, spans_of
from hcc_datasets.traces.trace import MAX_CHARACTERS, MAX_SENTENCES, parse_trace


def cut_after_first(response):
    trace = parse_trace("Q", response)
    return delete_spans(response, spans_of(trace, sentences_after(trace, 0)))


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("<think>\nKeep. Drop.\n</think>\n\nIt is 5.", "<think>\nKeep.\n</think>\n\nIt is 5."),
        ("\ufeff <think>Keep. Drop.</think>5", "\ufeff <think>Keep.</think>5"),
        ("Keep.\r\nDrop.\r\n</think>\r\n5", "Keep.\r\n</think>\r\n5"),
        ("Keep the <think> word. Drop.</think>5", "Keep the <think> word.</think>5"),
        # The reply has the answer, so the reasoning's box can go.
        ("Keep. So \\boxed{5}.</think>It is 5.", "Keep.</think>It is 5."),
        # Here the reasoning's box is the only answer.
        ("Keep. Drop. So \\boxed{5}.</think>", "Keep. So \\boxed{5}.</think>"),
        ("Keep. Drop. So \\boxed{5}.</think>First we", "Keep. So \\boxed{5}.</think>First we"),
        ("Keep. Drop \\boxed{4}. So \\boxed{5}. Drop.", "Keep. So \\boxed{5}."),
        ("Keep. Drop.\n\n**Final Answer**\n\\boxed{5}\n", "Keep.\n\n**Final Answer**\n\\boxed{5}\n"),
        (
            "Keep. Drop.\n### Final Answer\nIt is:\n$$\n\\boxed{5}\n$$",
            "Keep.\n### Final Answer\nIt is:\n$$\n\\boxed{5}\n$$",
        ),
        ("Keep. Drop.\nShe pays\n\\[ \\boxed{5} \\]\ndollars.", "Keep.\nShe pays\n\\[ \\boxed{5} \\]\ndollars."),
        ("Keep. Drop.\n(a) \\boxed{1}\n(b) \\boxed{2}", "Keep.\n(a) \\boxed{1}\n(b) \\boxed{2}"),
        ("Keep. Drop. The answer is 4. No, 5.", "Keep. The answer is 4. No, 5."),
    ],
)
def test_what_a_cut_leaves(response, expected):
    assert cut_after_first(response) == expected


LEFT_ALONE = {
    "null": (None, "missing"),
    "empty": ("", "empty"),
    "blank": (" \n", "empty"),
    "number": (7, "not_text"),
    "bytes": (b"One. Two.", "not_text"),
    "half a surrogate pair": ("One \ud83d. Two.</think>5", "not_text"),
    "no closing tag": ("<think>One. So \\boxed{5}. Two", "unclosed"),
    "untagged, broken off": ("One. So \\boxed{5}. " + "Let me check again. " * 20 + "And then the", "unclosed"),
    "two closing tags": ("One.</think>Two.</think>5", "repeated_tags"),
    "empty think block": ("<think>\n\n</think>\n\n5", "no_reasoning"),
    "a greeting": ("Hello there!", "no_reasoning"),
    "only the answer": ("**Final Answer**\n\\boxed{5}", "no_reasoning"),
    "untagged, no answer": ("One. Two. Three.", "no_answer"),
    "untagged, an early guess": ("Maybe the answer is 4. " + "More work here. " * 20, "no_answer"),
    "no reply, no answer": ("<think>One. Two.</think>", "no_answer"),
    "too many characters": ("a" * MAX_CHARACTERS + "</think>5", "too_long"),
    "too many sentences": ("a\n" * (MAX_SENTENCES + 1) + "</think>5", "too_long"),
}


@pytest.mark.parametrize(("response", "status"), LEFT_ALONE.values(), ids=LEFT_ALONE)
def test_rows_that_are_left_alone(response, status):
    assert parse_trace("Q", response).value == status


@pytest.mark.parametrize("question", [None, " ", 3])
def test_a_row_without_a_question(question):
    assert parse_trace(question, "One. Two.</think>5").value == "no_prompt"


def test_segment_keeps_its_types_after_a_first_batch_without_sentences():
    responses = [None, "<think>\nOne. Two.\n</think>\nReply.", "No answer. Still split."]
    ds = Dataset.from_dict({"response": responses}).map(segment, batched=True, batch_size=1, writer_batch_size=1)
    assert list(ds["hcc_sentence_starts"]) == [[], [8, 13], [0, 11]]
    assert list(ds["hcc_sentence_ends"]) == [[], [12, 17], [10, 23]]
    assert all(ds.features[name] == kind for name, kind in segment.features.items())


@pytest.mark.parametrize(
    ("opener", "closer", "end"),
    [
        ("<|begin_of_thought|>\n\n", "\n\n<|end_of_thought|>\n\n<|begin_of_solution|>\n\n", "\n\n<|end_of_solution|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>", "<|return|>"),
        ("[THINK]", "[/THINK]", ""),
        ("<|channel>thought\n", "\n<channel|>", ""),
        ("◁think▷", "◁/think▷", ""),
        ("<|open|>think<|sep|>", "<|close|>think<|sep|><|open|>response<|sep|>", "<|close|>response<|sep|>"),
        ("<seed:think>", "</seed:think>", ""),
    ],
)
def test_other_models_tags_are_read_like_think_tags(opener, closer, end):
    reply = "It is \\boxed{5}."
    for start in (opener, ""):
        response = f"{start}Keep. Drop.{closer}{reply}{end}"
        trace = parse_trace("Q", response)
        assert (trace.pieces(), trace.reply) == (["Keep.", " Drop."], reply)
        assert cut_after_first(response) == f"{start}Keep.{closer}{reply}{end}"
    assert parse_trace("Q", f"{opener}Not </think> yet. {reply}").value == "unclosed"
