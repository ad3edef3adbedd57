"""One row in the layout of each public corpus. `make(text)` builds it around the reasoning `text`."""

import json
from collections.abc import Callable
from typing import NamedTuple

QUESTION = "A baker packs 84 rolls into bags of 6 and sells each bag for $3. How much does she earn?"
KEPT = (
    "First I need the number of bags. There are 84 rolls and 6 go in a bag, so 84 / 6 = 14 bags.\n\n"
    "Each bag sells for $3, so she earns 14 * 3 = 42 dollars. So the answer is 42."
)
WHOLE = KEPT + (
    "\n\nWait, let me double-check. 14 bags of 6 rolls is 84 rolls, which matches.\n\n"
    "Alternatively, one roll brings in $0.50, and 84 * 0.50 = 42. Same result. I am confident that it is 42."
)
REPLY = "She fills 14 bags and earns $\\boxed{42}$ dollars."
REFERENCE = "She has 14 bags. They bring in \\boxed{42} dollars. To check, divide by 3. That gives 14 again."
SYSTEM = "Think inside <|begin_of_thought|> and <|end_of_thought|>. Then answer. Use a \\boxed{box}. Be brief."
OPEN_ENDED = {
    "question": "Write a short toast for my sister's housewarming.",
    "response": "<think>\nThe user wants a toast for a housewarming. It should be warm and not too long. I could open "
    "with the boxes that are still unpacked. Then a line about how a house becomes a home. Maybe a small joke about "
    "the paint. I should end by asking everyone to raise a glass.\n</think>\n\nTo my sister, and to many happy years "
    "under this roof. May the boxes empty and the rooms fill with friends.",
}


class Corpus(NamedTuple):
    make: Callable[[str], dict]
    main: str
    """Where the trace is that a trainer would use."""


def think(text):
    return f"<think>\n{text}\n</think>\n\n{REPLY}"


def thought(text):
    solution = f"<|begin_of_solution|>\n\n{REPLY}\n\n<|end_of_solution|>"
    return f"<|begin_of_thought|>\n\n{text}\n\n<|end_of_thought|>\n\n{solution}"


def other(text):
    """A second generation for the same problem."""
    return text.replace("First I need", "I will start with")


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def chat(content, **more):
    return [turn("user", QUESTION), turn("assistant", content, **more)]


def sharegpt(content, speakers=("human", "gpt"), key="value"):
    return [{"from": speaker, key: text} for speaker, text in zip(speakers, (QUESTION, content), strict=True)]


def numbered(count):
    """Rows that all differ."""
    return [
        {"id": n, "question": f"{n}. {QUESTION}", "response": think(WHOLE.replace("84", str(n))), "gold": f"0{n}"}
        for n in range(count)
    ]


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def am_distilled(text):
    info = {"source": "own", "reference_answer": None, "test_case": None, "think_content": None, "answer_content": None}
    content = f"<think>{text}</think><answer>{REPLY}</answer>"
    return {
        "messages": [
            turn("user", QUESTION, info={**info, "reference_answer": "42"}),
            turn("assistant", content, info={**info, "think_content": text, "answer_content": REPLY}),
        ]
    }


CORPORA = {
    "plain": Corpus(lambda t: {"question": QUESTION, "response": think(t), "gold": "042"}, "response"),
    "OpenR1-Math-220k": Corpus(
        lambda t: {
            "problem": QUESTION,
            "solution": REFERENCE,
            "answer": "42",
            "is_reasoning_complete": [True, True, False],
            "generations": [think(other(t)), think(t), "<think>\nIt starts. It breaks"],
            "correctness_llama": None,
            "correctness_count": 2,
            "messages": chat(think(t)),
        },
        "messages[1].content",
    ),
    "Mixture-of-Thoughts": Corpus(
        lambda t: {"messages": chat(think(t)), "num_tokens": 200, "source": "own"}, "messages[1].content"
    ),
    "OpenThoughts-114k": Corpus(
        lambda t: {"system": SYSTEM, "conversations": sharegpt(thought(t), ("user", "assistant"))},
        "conversations[1].value",
    ),
    "OpenThoughts-114k metadata": Corpus(
        lambda t: {
            "problem": QUESTION,
            "deepseek_reasoning": t,
            "deepseek_solution": REPLY,
            "ground_truth_solution": REFERENCE,
            "domain": "math",
        },
        "deepseek_reasoning",
    ),
    "OpenThoughts-114k-math": Corpus(
        lambda t: {
            "problem": QUESTION,
            "solution": REFERENCE,
            "messages": chat(REFERENCE),
            "system": SYSTEM,
            "conversations": sharegpt(thought(t), ("user", "assistant")),
            "generated_token_count": 200,
        },
        "conversations[1].value",
    ),
    "OpenThoughts3-1.2M": Corpus(
        lambda t: {"difficulty": None, "domain": "math", "conversations": sharegpt(think(t))}, "conversations[1].value"
    ),
    "Bespoke-Stratos-17k": Corpus(
        lambda t: {"system": SYSTEM, "conversations": sharegpt(thought(t), ("user", "assistant"), "content")},
        "conversations[1].content",
    ),
    "s1K": Corpus(
        lambda t: {
            "solution": REFERENCE,
            "question": QUESTION,
            "cot_type": "math",
            "metadata": "{'answer': '42'}",
            "cot": None,
            "thinking_trajectories": [t],
            "attempt": REPLY,
        },
        "thinking_trajectories[0]",
    ),
    "s1K tokenized": Corpus(
        lambda t: {
            "text": f"<|im_start|>system\nHelp.<|im_end|>\n<|im_start|>user\n{QUESTION}<|im_end|>\n"
            f"<|im_start|>assistant\n<|im_start|>think\n{t}\n<|im_start|>answer\n{REPLY}<|im_end|>\n"
        },
        "text",
    ),
    "s1K-1.1": Corpus(
        lambda t: {
            "solution": REFERENCE,
            "question": QUESTION,
            "gemini_thinking_trajectory": other(t),
            "gemini_attempt": REPLY,
            "deepseek_thinking_trajectory": t,
            "deepseek_attempt": REPLY,
            "deepseek_grade_reason": REFERENCE,
        },
        "deepseek_thinking_trajectory",
    ),
    "LIMO": Corpus(
        lambda t: {"question": QUESTION, "solution": f"{t}\n\n**Final Answer**\n\\boxed{{42}}", "answer": "042"},
        "solution",
    ),
    "OpenMathReasoning": Corpus(
        lambda t: {
            "expected_answer": "42",
            "problem": QUESTION,
            "generated_solution": think(t),
            "pass_rate_72b_tir": "n/a",
        },
        "generated_solution",
    ),
    "OpenCodeReasoning": Corpus(
        lambda t: {"id": "a1", "input": QUESTION, "output": think(t), "solution": "print(42)", "split": "train"},
        "output",
    ),
    "Llama-Nemotron-Post-Training": Corpus(
        lambda t: {
            "input": [turn("user", QUESTION)],
            "output": think(t),
            "reasoning": "on",
            "system_prompt": "detailed thinking on",
        },
        "output",
    ),
    "Nemotron-Post-Training v1": Corpus(
        lambda t: {
            "reasoning": "on",
            "messages": [turn("user", QUESTION, tool_calls=[]), turn("assistant", think(t), tool_calls=[])],
            "metadata": json.dumps({"expected_answer": "$42$"}),
        },
        "messages[1].content",
    ),
    "AM-DeepSeek-R1-Distilled-1.4M": Corpus(am_distilled, "messages[1].content"),
    "DeepMath-103K": Corpus(
        lambda t: {
            "question": QUESTION,
            "final_answer": "42",
            "r1_solution_1": f"{t}\n</think>\n{REPLY}",
            "r1_solution_2": f"{other(t)}\n</think>\n{REPLY}",
            "r1_solution_3": f"{t}\n</think>\n{REPLY}",
        },
        "r1_solution_1",
    ),
    "Dolphin-R1": Corpus(
        lambda t: {"messages": [turn("system", "Help."), turn("user", QUESTION)], "reasoning": t, "answer": REPLY},
        "reasoning",
    ),
    "Multilingual-Thinking": Corpus(
        lambda t: {
            "reasoning_language": "English",
            "developer": "Help.",
            "user": QUESTION,
            "analysis": t,
            "final": REPLY,
            "messages": [turn("user", QUESTION, thinking=None), turn("assistant", REPLY, thinking=t)],
        },
        "messages[1].thinking",
    ),
    "LLaMA-Factory alpaca": Corpus(
        lambda t: {"instruction": QUESTION, "input": "", "output": think(t), "history": [[QUESTION, think(other(t))]]},
        "output",
    ),
    "LLaMA-Factory sharegpt": Corpus(
        lambda t: {
            "conversations": [
                *sharegpt(think(other(t))),
                sharegpt(think(t))[0],
                {"from": "function_call", "value": "{}"},
                {"from": "observation", "value": REFERENCE},
                sharegpt(think(t))[1],
            ],
            "tools": "[]",
        },
        "conversations[5].value",
    ),
    "trl plain": Corpus(lambda t: {"prompt": QUESTION, "completion": think(t)}, "completion"),
    "trl chat": Corpus(
        lambda t: {"prompt": [turn("user", QUESTION)], "completion": [turn("assistant", think(t))]},
        "completion[0].content",
    ),
    "reasoning keys": Corpus(
        lambda t: {"messages": chat(REPLY, reasoning_content=t, reasoning=t, thinking=t)},
        "messages[1].reasoning_content",
    ),
    "Mistral chunks": Corpus(
        lambda t: {
            "messages": [
                turn("user", [{"type": "text", "text": QUESTION, "thinking": None}]),
                turn(
                    "assistant",
                    [
                        {"type": "thinking", "text": None, "thinking": t},
                        {"type": "text", "text": REPLY, "thinking": None},
                    ],
                ),
            ]
        },
        "messages[1].content[0].thinking",
    ),
    "a copy inside JSON": Corpus(
        lambda t: {"Question": QUESTION, "RESPONSE": think(t), "raw": json.dumps({"thoughts": t})}, "RESPONSE"
    ),
}


def read(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def typed(kind, text, key="text"):
    return {"type": kind, key: text}


def batch_output(message):
    return {"status_code": 200, "body": {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}}


CORPORA |= {
    "typed parts": Corpus(
        lambda text: {
            "messages": [
                turn("user", [typed("text", QUESTION, "value")]),
                turn("assistant", [typed("reasoning", text, "value"), typed("text", REPLY, "value")]),
            ]
        },
        "messages[1].content[0].value",
    ),
    "preference pairs": Corpus(
        lambda text: {
            "conversations": sharegpt("")[:1],
            "chosen": sharegpt(think(text))[1],
            "rejected": sharegpt(think(other(text)))[1],
        },
        "chosen.value",
    ),
    "OpenAI batch output": Corpus(
        lambda text: {"question": QUESTION, "response": batch_output(turn("assistant", REPLY, reasoning_content=text))},
        "response.body.choices[0].message.reasoning_content",
    ),
    "Responses API": Corpus(
        lambda text: {
            "input": [turn("user", [typed("input_text", QUESTION)])],
            "output": [
                {"type": "reasoning", "role": None, "content": [typed("reasoning_text", text)]},
                {"type": "message", "role": "assistant", "content": [typed("output_text", REPLY)]},
            ],
        },
        "output[0].content[0].text",
    ),
    "a chat in a JSON string": Corpus(lambda text: {"messages": json.dumps(chat(think(text)))}, "messages[1].content"),
    "HuatuoGPT-o1": Corpus(lambda text: {"Question": QUESTION, "Complex_CoT": text, "Response": REPLY}, "Complex_CoT"),
    "prefixed columns": Corpus(
        lambda text: {"prompt": QUESTION, "r1_thinking": text, "r1_answer": REPLY}, "r1_thinking"
    ),
}


def refuse_to_predict(cutter, traces, rank=None):
    """Stands in for `HCCCutter.predict` where the model must not run."""
    assert not list(traces), "the model ran"
    return iter(())
