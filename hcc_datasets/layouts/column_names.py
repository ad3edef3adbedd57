"""The column names that corpora use. To support another corpus, add its names here. All are matched in lower case."""

import re
from collections.abc import Sequence

from hcc_datasets.errors import HCCError

QUESTIONS = ("question", "problem", "instruction", "prompt", "query", "user", "input")
CHATS = ("conversations", "messages", "conversation")
# The request of a batch file, once it is joined to the output.
REQUESTS = ("request", "body")
# In the order in which a trainer takes them: trl prefers `conversations`, and then `completion`, to `messages`.
TRACES = (
    "response",
    "chosen",
    "rejected",
    "conversations",
    "completion",
    "messages",
    "conversation",
    "output",
    "generated_solution",
    "generations?",
    "responses",
    "completions",
    r"(?:r1_solution|response|completion|generation)_?\d+",
    "history",
    "predict(?:ions?)?",
)
# Names that only a model's outputs have. A column such as `output` or `completion` may as well hold references.
PREDICTIONS = (
    "predict(?:ions?)?|preds?|resps",
    "generations?|generated[_ ](?:text|solution|answer|output|response)s?",
    "(?:model|llm|student)[_ ](?:output|response|completion|generation|prediction|answer)s?",
)
# These hold traces only if both are there.
PREFERENCES = ("chosen", "rejected")
_MODEL = "(?:model|assistant|teacher)[_ ]"
_OUTPUTS = ("response", "completion", "output", f"{_MODEL}(?:response|completion|output|reply|answer)", "assistant")
_REPLIES = (*_OUTPUTS, "content", "final", "attempt", "solution", "answer")
_MORE_REPLIES = (*_REPLIES, "reply", "final_response", "final_output", "answer_content", "final_answer")
# A column of bare reasoning, and the columns that may hold its reply.
REASONINGS = {
    "deepseek_thinking_trajectory": ("deepseek_attempt",),
    "gemini_thinking_trajectory": ("gemini_attempt",),
    "thinking_trajectories": ("attempt",),
    "deepseek_reasoning": ("deepseek_solution",),
    "analysis": ("final",),
    "reasoning_content": _MORE_REPLIES,
    "thinking": _MORE_REPLIES,
    "reasoning": _MORE_REPLIES,
    "(?:complex|long)[_ ]?cot|cot|chain[_ -]?of[_ -]?thoughts?": _MORE_REPLIES,
    "thoughts?|think|scratchpad|inner_monologue": _MORE_REPLIES,
    "(?:reasoning|thinking|think|thought|cot)[_ ](?:content|trace|process|text|chain|steps|trajectory)": _MORE_REPLIES,
}
# Reasoning with no reply beside it.
BARE_REASONINGS = ("reasoning_content", "thinking", "reasoning")
# A reasoning column with a model's name before it, whose reply has the same prefix: "r1_reasoning"
PREFIXED_REASONING = re.compile(r"(.+[_ ])(?:reasoning|thinking|thoughts?|cot)(?:_content|_trace)?")
# A name that suggests a trace: "r1_trace", "model_output". "expected_output" does not.
TRACE_LIKE = re.compile(
    r"(?!(?:expected|reference|gold|ground_truth|sample|example|test|has|is|use|enable)_)(?:.*[_ ])?"
    r"(?:trace|cot|reasoning|thinking|thought|response|output|generation|completion|generated_text)s?"
)
# "system_prompt", and the columns that this package adds, such as "hcc_response"
NEVER_TRACES = re.compile(r"system.*|developer|(?:hcc|afr)_.*")
# Columns that describe a row, and so are not taken for its missing trace when they are empty: "difficulty", "task_id"
ABOUT_A_ROW = re.compile(r"(?:.*_)?(?:id|difficulty|level|source|domain|subject|category|type|language|url|tags|year)")
HOW_TO_NAME = "question_column= and response_column= (--question-column and --response-column)"


def find_columns(names: Sequence[str], *patterns: str) -> list[str]:
    """Return the column names that match `patterns`, in the order of the patterns."""
    found = []
    for pattern in patterns:
        matches = sorted(name for name in names if re.fullmatch(pattern, name.strip().lower()))
        spellings = {name.strip().lower() for name in matches}
        if len(spellings) < len(matches) and pattern not in matches:
            raise HCCError(
                f"The columns {' and '.join(matches)} could each be the {pattern}. Choose with {HOW_TO_NAME}."
            )
        found += [pattern] if pattern in matches else matches
    return found


def unnumbered(column: str) -> str:
    """Return the name that `response_1` and `response_2` share."""
    return column.lower().rstrip("0123456789_")


def question_columns(names: list[str]) -> tuple[str, ...]:
    found = next(filter(None, (find_columns(names, name) for name in QUESTIONS)), [])
    # Alpaca's question is its instruction and its input.
    return tuple(found + find_columns(names, "input") if found == find_columns(names, "instruction") != [] else found)


def replies_to(column: str) -> tuple[str, ...]:
    """Return the patterns of the columns that may hold the reply to `column`, if its name says that it is reasoning."""
    name = column.strip().lower()
    if known := next((replies for pattern, replies in REASONINGS.items() if re.fullmatch(pattern, name)), None):
        return known
    if not (prefixed := PREFIXED_REASONING.fullmatch(name)):
        return ()
    # `model_reasoning` belongs to `response`, and `judge_reasoning` or `llm_reasoning` may not.
    unprefixed = _OUTPUTS if re.fullmatch(_MODEL, prefixed[1]) else ()
    return (*(re.escape(prefixed[1]) + reply for reply in _MORE_REPLIES), *unprefixed)
